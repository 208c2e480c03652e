"""Recognises files that hold keys or passwords. They are not uploaded with the code."""

import re

_FOLDERS = r"\.ssh|\.gnupg|\.aws|\.azure|\.kube|\.env|\.config/(?:gcloud|rclone|gh)|\.modelscope/credentials"
_FILES = (
    r"\.env(?:\.(?!(?:example|sample|template|dist)$)[^/]+)?|\.envrc|\.netrc|\.git-credentials|\.pypirc|\.s3cfg"
    r"|\.obsutilconfig|\.docker/config\.json|\.?huggingface/(?:token|stored_tokens)|id_(?:rsa|ecdsa|ed25519)"
)
_CREDENTIALS = re.compile(rf"(?:.*?/)??(?:(?:{_FOLDERS})/|(?:{_FILES})$)")


def credentials_at(name: str) -> str | None:
    """Return the file, or the folder that contains it, if that is a well-known place for credentials."""
    found = _CREDENTIALS.match(name)
    return found[0] if found else None
