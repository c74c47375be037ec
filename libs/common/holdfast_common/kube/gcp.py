"""Logging in by a kubeconfig's `gcp` provider. Import it late: kubernetes_asyncio costs 40 MiB."""

import asyncio

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException, load_kube_config_from_dict

from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.exec_plugin import TIME_LIMIT
from holdfast_common.kube.kubeconfig import Context


async def gcp_token(context: Context) -> str:
    """Return the provider's token, which the library renews if it is about to expire."""
    user = {"auth-provider": context.user["auth-provider"]}
    document = {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": context.cluster["server"]}}],
        "users": [{"name": "only", "user": user}],
    }
    loaded = Configuration()
    try:
        async with asyncio.timeout(TIME_LIMIT):  # it runs a program
            await load_kube_config_from_dict(document, client_configuration=loaded)
    except ConfigException as error:
        raise CredentialsError(f"context {context.name}: {error}") from None
    return str(loaded.api_key.get("BearerToken", "")).removeprefix("Bearer ")
