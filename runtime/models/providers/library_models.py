"""pydantic-ai's model for each provider, on our connections and with the SDKs' own retries off."""

import json
import os
import re
from typing import TYPE_CHECKING, Any

from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile, merge_profile
from pydantic_ai.profiles.anthropic import anthropic_model_profile
from pydantic_ai.profiles.google import google_model_profile
from pydantic_ai.profiles.grok import grok_model_profile

from calculus.diagnostics import error
from runtime.models.endpoints import PROVIDERS, Access, Endpoint
from runtime.models.providers import connections
from runtime.models.providers.exchange import NO_KEY, current
from runtime.models.providers.transport import SILENCE, TO_CONNECT

if TYPE_CHECKING:
    from openai import AsyncOpenAI
    from pydantic_ai.providers import Provider

_NO_TAGS = "\0<", "\0>"
"""The library would take a tag for thinking anywhere in an answer. `runtime.models.thinking` sorts those out."""
_OPENAIS = re.compile(r"(^|[/:])(gpt-\d|o\d|chatgpt|chat-latest|codex)")
_OWN_CLASS = ("azure", "deepseek", "openrouter", "together", "fireworks", "ollama", "vllm")
_FAMILIES = {"claude": anthropic_model_profile, "gemini": google_model_profile, "grok": grok_model_profile}
_NEEDS_NO_KEY = ("ollama", "vllm", "bedrock", "vertex")


def model_of(endpoint: Endpoint, access: Access, responses: bool = False, other_limit: bool = False) -> Model:
    """For OpenAI's format, `responses` picks that API, and `other_limit` the less likely name for the limit on tokens.

    Raises ImportError if the provider's SDK is not installed, and LampiError for a setting that is missing.
    """
    name, key = endpoint.model, access.key or NO_KEY
    if endpoint.provider == "azure" and not access.url:
        raise error("config", f"there is no server for the model `{name}`", hint="set AZURE_OPENAI_ENDPOINT")
    if access.key is None and endpoint.is_official and endpoint.provider not in _NEEDS_NO_KEY:
        raise endpoint.no_key()
    if endpoint.provider == "bedrock":
        return _bedrock(name, access)
    pool = connections.pool(endpoint.is_local, access.trusted)
    if endpoint.provider == "mistral":
        from pydantic_ai.models.mistral import MistralModel
        from pydantic_ai.providers.mistral import MistralProvider

        mistral = MistralProvider(api_key=key, base_url=access.url.removesuffix("/v1"), http_client=pool)
        return MistralModel(name, provider=mistral, profile=ModelProfile(thinking_tags=_NO_TAGS))
    if PROVIDERS[endpoint.provider].extra == "google":
        return _google(endpoint, access)
    return _in_openais_format(endpoint, _openai_provider(endpoint, access), responses, other_limit)


def _google(endpoint: Endpoint, access: Access) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    shared: dict[str, Any] = {"base_url": access.url or None}
    shared["http_client"] = connections.pool(endpoint.is_local, access.trusted)
    if endpoint.provider == "gemini":
        return GoogleModel(endpoint.model, provider=GoogleProvider(api_key=access.key or NO_KEY, **shared))
    if endpoint.is_claude:
        raise error("config", "lampi does not reach Claude on Vertex", hint="use `anthropic:` or `bedrock:`")
    if access.key or not access.trusted:
        return GoogleModel(endpoint.model, provider=GoogleCloudProvider(api_key=access.key or NO_KEY, **shared))
    if not (project := os.environ.get("GOOGLE_CLOUD_PROJECT")):
        hint = "set GOOGLE_CLOUD_PROJECT to use your Google Cloud credentials, or GOOGLE_CLOUD_API_KEY"
        raise error("config", f"there is no project for the model `{endpoint.model}`", hint=hint)
    return GoogleModel(endpoint.model, provider=GoogleCloudProvider(project=project, **shared))


def _bedrock(name: str, access: Access) -> Model:
    """boto3 has its own connections, and finds the user's credentials itself."""
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    config = Config(
        retries={"total_max_attempts": 1},
        read_timeout=SILENCE,
        connect_timeout=TO_CONNECT,
        max_pool_connections=100,
    )
    with_bearer = access.key or not access.trusted
    if with_bearer:  # so boto3 looks for no credentials
        config = config.merge(Config(signature_version=UNSIGNED))
    if Endpoint("bedrock", name, access.url).is_local:
        config = config.merge(Config(proxies={}))

    def before_send(request: Any, **_: object) -> None:
        if with_bearer:
            request.headers["Authorization"] = f"Bearer {access.key or NO_KEY}"
        exchange = current()
        if exchange and exchange.on_request:
            exchange.on_request(json.loads(request.body))

    try:
        session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        region = session.region_name or ("us-east-1" if access.url else None)
        client = session.client("bedrock-runtime", region, endpoint_url=access.url or None, config=config)
    except BotoCoreError as problem:
        hint = "set AWS_REGION, and AWS_BEARER_TOKEN_BEDROCK or your usual AWS credentials"
        raise error("config", f"cannot reach the model `{name}`: {problem}", hint=hint) from None
    client.meta.events.register("before-send.bedrock-runtime", before_send)
    return BedrockConverseModel(
        name, provider=BedrockProvider(bedrock_client=client), profile=ModelProfile(thinking_tags=_NO_TAGS)
    )


def _openai_provider(endpoint: Endpoint, access: Access) -> "Provider[AsyncOpenAI]":
    from openai import AsyncAzureOpenAI, AsyncOpenAI
    from pydantic_ai.providers import infer_provider_class
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    name, url = endpoint.provider, access.url
    shared: dict[str, Any] = {"api_key": access.key or NO_KEY, "max_retries": 0, "timeout": connections.TIMEOUT}
    shared["http_client"] = connections.pool(endpoint.is_local, access.trusted)
    version = os.environ.get("OPENAI_API_VERSION") if name == "azure" and access.trusted else None
    client: Any
    if version:
        client = AsyncAzureOpenAI(azure_endpoint=url.removesuffix("/openai/v1"), api_version=version, **shared)
    elif name == "azure":
        client = AsyncOpenAI(base_url=url.removesuffix("/openai/v1") + "/openai/v1", **shared)
    else:
        client = AsyncOpenAI(base_url=url, **shared)
    if not name.startswith("openai"):  # the SDK reads these from OpenAI's own variables
        client.organization, client.project, client._custom_headers = None, None, {}
    if name in _OWN_CLASS:
        make: Any = infer_provider_class(name)
        provider: Provider[AsyncOpenAI] = make(openai_client=client)
        return provider
    if name.startswith("openai") and (endpoint.is_official or _OPENAIS.match(endpoint.model)):
        return OpenAIProvider(openai_client=client)
    return OpenAICompatibleProvider(name, openai_client=client)


def _how_it_thinks(model: str) -> ModelProfile:
    """On a server that the library does not know, it knows a model's family only from a maker's prefix."""
    name = model.lower().rpartition("/")[2]
    if name.startswith(("qwen3", "gpt-oss")):
        return ModelProfile(supports_thinking=True, thinking_always_enabled="oss" in name or "thinking" in name)
    for family, profile_of in _FAMILIES.items():
        if name.startswith(family) and (known := profile_of(name)):
            always = known.get("thinking_always_enabled", False)
            return ModelProfile(supports_thinking=known.get("supports_thinking", False), thinking_always_enabled=always)
    return ModelProfile()


def _send_as_it_is(resource: Any, conversation: str) -> None:
    """The SDK compares each message with each type that it might have, at every turn, and changes none of them."""
    create = resource.create

    async def quickly(*, extra_body: dict[str, object] | None = None, **parameters: Any) -> object:
        extra_body = {conversation: parameters[conversation], **(extra_body or {})}
        return await create(**parameters | {conversation: []}, extra_body=extra_body)

    resource.create = quickly


def _in_openais_format(
    endpoint: Endpoint, provider: "Provider[AsyncOpenAI]", responses: bool, other_limit: bool
) -> Model:
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    from runtime.models.providers.library_chat import ChatModel

    name, client = endpoint.model, provider.client
    if responses:
        _send_as_it_is(client.responses, "input")
    else:
        _send_as_it_is(client.chat.completions, "messages")
    profile = OpenAIModelProfile(thinking_tags=_NO_TAGS, openai_chat_streaming_requires_finish_reason=True)
    if endpoint.provider == "openrouter":
        return OpenRouterModel(name, provider=provider, profile=profile)
    if endpoint.provider != "deepseek":  # a server that has no schemas says so, and is then asked in words
        profile["supports_json_schema_output"] = True
    if responses:
        return OpenAIResponsesModel(name, provider=provider, profile=profile)
    # Servers refuse a request with both names. One that ignores a name would put no limit on the bill.
    newer_name = endpoint.provider == "azure" or bool(_OPENAIS.search(name))
    profile["openai_chat_supports_max_completion_tokens"] = newer_name != other_limit
    knows_the_family = endpoint.provider != "ollama" and not isinstance(provider, OpenAICompatibleProvider)
    thinking = None if knows_the_family else _how_it_thinks(name)
    return ChatModel(name, provider=provider, profile=merge_profile(thinking, profile))
