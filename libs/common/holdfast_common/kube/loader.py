"""Loading a kubeconfig's context with kubernetes_asyncio. Import it late: it costs 40 MiB."""

import asyncio
import dataclasses

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_kube_config_from_dict

from holdfast_common.kube.access import Access, new_access, with_one_token
from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.exec_plugin import TIME_LIMIT
from holdfast_common.kube.kubeconfig import Context
from holdfast_common.kube.objects import Json


async def load_access(context: Context, *, guarded: bool) -> Access:
    """Load the context's credentials.

    Each call rereads the token's file, and renews a `gcp` token that is about to expire.
    """
    user = {"password": "", **with_one_token(context.user)}  # client-go needs no password
    document = {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": _split(context.cluster)[0]}],
        "users": [{"name": "only", "user": _split(user)[0]}],
    }
    loaded = Configuration()
    try:
        async with asyncio.timeout(TIME_LIMIT):  # `gcp` runs a program
            await load_kube_config_from_dict(document, client_configuration=loaded)
    except ConfigException as error:
        raise CredentialsError(f"context {context.name}: {error}") from None
    cluster = {
        "server": loaded.host,
        "certificate-authority": loaded.ssl_ca_cert,
        "tls-server-name": loaded.tls_server_name,
        "proxy-url": loaded.proxy,
    }
    files = {"client-certificate": loaded.cert_file, "client-key": loaded.key_file}
    result = dataclasses.replace(
        context,
        cluster={name: value for name, value in cluster.items() if value}
        | _split(context.cluster)[1],
        user=user | files,
    )
    return new_access(result, loaded.api_key.get("BearerToken"), guarded=guarded)


def _split(section: Json) -> tuple[Json, Json]:
    """Split an entry into the fields for the library and those that it must not see.

    It would leave inline keys in temporary files until the process ends, which a read-only root
    does not allow either. It also takes the text "false" as a reason to skip verification.
    """
    held = {
        name: value
        for name, value in section.items()
        if str(name).endswith("-data") or name == "insecure-skip-tls-verify"
    }
    replaced = {name.removesuffix("-data") for name in held}
    return {n: value for n, value in section.items() if n not in held and n not in replaced}, held
