"""Download a model of the SmolLM2 family, and write it as one GGUF file with 8-bit weights.

python model_convert.py REPOSITORY OUTPUT
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gguf
import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
import numpy
from huggingface_hub import hf_hub_download
from safetensors import safe_open

EIGHT_BITS = gguf.GGMLQuantizationType.Q8_0


def write_shape(writer, config):
    for add, setting in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_bos_token_id, "bos_token_id"),
        (writer.add_eos_token_id, "eos_token_id"),
    ):
        add(config[setting])


def write_vocabulary(writer, tokenizer):
    spelling = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(spelling)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([spelling[number] for number in range(len(spelling))])
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)
    # The model's own template leaves tools out.
    writer.add_chat_template(Path(__file__).with_name("model_template.jinja").read_text("utf-8"))


def interleave(weights, head_size):
    """The checkpoint rotates row i of a head with row i + head_size/2; llama.cpp rotates neighbouring rows."""
    rows = numpy.arange(len(weights))
    within = rows % head_size
    return weights[rows - within + within // 2 + within % 2 * (head_size // 2)]


def write_weights(writer, config, path):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with safe_open(path, framework="numpy") as checkpoint:
        for name in checkpoint.keys():  # noqa: SIM118 (not a dict)
            weights = checkpoint.get_tensor(name).astype(numpy.float32)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                weights = interleave(weights, config["hidden_size"] // config["num_attention_heads"])
            target = names[name.removesuffix(".weight")] + ".weight"
            if weights.ndim == 2:
                writer.add_tensor(target, gguf.quantize(weights, EIGHT_BITS), raw_dtype=EIGHT_BITS)
            else:
                writer.add_tensor(target, weights)


def main(repository, output):
    with TemporaryDirectory(dir=Path(output).parent) as folder:
        config, tokenizer, checkpoint = (
            Path(hf_hub_download(repository, name, local_dir=folder))
            for name in ("config.json", "tokenizer.json", "model.safetensors")
        )
        writer, settings = gguf.GGUFWriter(output, "llama"), json.loads(config.read_bytes())
        write_shape(writer, settings)
        write_vocabulary(writer, json.loads(tokenizer.read_bytes()))
        write_weights(writer, settings, checkpoint)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
