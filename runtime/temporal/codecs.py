"""A user's payload codec: how a client is given one, and how lampi reads with it what it finds in a history."""

import os
from dataclasses import replace
from typing import Any

from temporalio.api.common.v1 import Payloads
from temporalio.api.failure.v1 import Failure
from temporalio.api.history.v1 import ActivityTaskScheduledEventAttributes
from temporalio.client import Client
from temporalio.converter import (
    ActivitySerializationContext,
    DataConverter,
    DefaultFailureConverterWithEncodedAttributes,
    PayloadCodec,
    WorkflowSerializationContext,
)

from calculus.diagnostics import error
from runtime.tools.calling import in_words
from runtime.tools.locating import locate_object


def converter_with(codec: object) -> DataConverter:
    """With a codec, the messages of failures go through it too."""
    if not codec:
        return DataConverter.default
    if isinstance(codec, str):
        codec = _named(codec)
    if not isinstance(codec, PayloadCodec):
        problem = f"a codec is a `temporalio.converter.PayloadCodec`, and this is a `{type(codec).__name__}`"
        raise error("config", problem)
    failures = DefaultFailureConverterWithEncodedAttributes
    return replace(DataConverter.default, payload_codec=codec, failure_converter_class=failures)


def _named(name: str) -> object:
    try:
        found = locate_object(name, os.getcwd())
        return found() if callable(found) else found
    except (Exception, SystemExit) as problem:
        hint = "write `module:name`, for a codec, or a class or function that makes one from no arguments"
        raise error("config", f"cannot use `{name}` as a codec: {in_words(problem)}", hint=hint) from None


def converter_for(client: Client, id: str) -> DataConverter:
    """For the payloads of a run. A codec may choose its key by their context."""
    return client.data_converter.with_context(WorkflowSerializationContext(namespace=client.namespace, workflow_id=id))


def converter_for_activity(
    client: Client, id: str, workflow_type: str, call: ActivityTaskScheduledEventAttributes
) -> DataConverter:
    context = ActivitySerializationContext(
        namespace=client.namespace,
        workflow_id=id,
        workflow_type=workflow_type,
        activity_id=None,
        activity_type=call.activity_type.name,
        activity_task_queue=call.task_queue.name,
        is_local=False,
    )
    return client.data_converter.with_context(context)


async def decoded(converter: DataConverter, payloads: Payloads) -> list[Any]:
    try:
        return await converter.decode(payloads.payloads) if payloads.payloads else []
    except Exception as problem:
        hint = "give the codec that it was started with: `--codec MODULE:NAME`, or LAMPI_TEMPORAL_CODEC"
        raise error("config", f"cannot decode the run's payloads: {in_words(problem)}", hint=hint) from None


async def message_of(converter: DataConverter, failure: Failure) -> str:
    return str(await converter.decode_failure(failure)) if failure.message else ""
