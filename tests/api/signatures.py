"""Checking a Signature Version 4 as AWS describes it, without botocore."""

import hmac
import re
from hashlib import sha256
from urllib.parse import quote, unquote

AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)")


def signer_of(request, secret_for):
    """The access key and the scope of a request that is rightly signed, else None."""
    if not (parts := AUTHORIZATION.fullmatch(request.headers.get("Authorization", ""))):
        return None
    access_key, scope, signed, signature = parts.groups()
    path, _, query = request.path.partition("?")
    pairs = [[quote(unquote(each), safe="") for each in pair.split("=")] for pair in query.split("&") if pair]
    canonical = [
        request.method,
        quote(path),
        "&".join(map("=".join, sorted(pairs))),
        "".join(f"{name}:{request.headers[name]}\n" for name in signed.split(";")),
        signed,
        sha256(request.body).hexdigest(),
    ]
    hashed = sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret_for(access_key)}".encode()
    for step in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['X-Amz-Date']}\n{scope}\n{hashed}"):
        key = hmac.digest(key, step.encode(), "sha256")
    return (access_key, scope) if key.hex() == signature else None
