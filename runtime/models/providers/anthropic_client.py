"""Anthropic's client, for requests that differ only in their bodies.

The SDK works out the options, the URL and the headers of each request anew, which takes longer than sending it. Here
it does so once for each path. It still signs in, sends and raises as it always does.
"""

from functools import cache
from typing import Any

import httpx2
from anthropic import AsyncAnthropic
from anthropic._models import FinalRequestOptions


class Client:
    def __init__(self, sdk: AsyncAnthropic) -> None:
        self._sdk = sdk
        self._blanks: dict[str, httpx2.Request] = {}  # by path, a request with no body
        vars(sdk)["_build_request"] = self._build_request  # a subclass would not look for the user's profile

    async def post(self, path: str, body: bytes, stream: bool) -> httpx2.Response:
        options = _options(path).model_copy(update={"content": body})
        sdk: Any = self._sdk  # its types know of no raw stream
        response: httpx2.Response = await sdk.request(httpx2.Response, options, stream=stream)
        return response

    def _build_request(self, options: FinalRequestOptions, **more: Any) -> httpx2.Request:
        path, body = options.url, options.content
        if path not in self._blanks:
            self._blanks[path] = AsyncAnthropic._build_request(self._sdk, _options(path), **more)
        blank = self._blanks[path]
        assert isinstance(body, bytes)
        request = httpx2.Request("POST", blank.url, stream=httpx2.ByteStream(body), extensions=blank.extensions)
        request.headers = blank.headers.copy()
        request.headers.encoding = blank.headers.encoding
        request.headers["content-length"] = str(len(body))
        request.read()
        return request


@cache
def _options(path: str) -> FinalRequestOptions:
    return FinalRequestOptions.construct(method="post", url=path)
