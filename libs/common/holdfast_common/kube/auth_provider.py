"""The `auth-provider` of older kubeconfigs. Import it only for those: it costs 40 MiB."""

import asyncio

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from holdfast_common.kube.errors import CredentialsError
from holdfast_common.kube.exec_plugin import TIME_LIMIT
from holdfast_common.kube.objects import Json


async def provided_token(provider: Json) -> str:
    document = {
        "current-context": "only",
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": "http://unused"}}],
        "users": [{"name": "only", "user": {"auth-provider": provider}}],
    }
    configuration = Configuration()
    try:
        async with asyncio.timeout(TIME_LIMIT):  # an OIDC provider is asked over the network
            await KubeConfigLoader(document).load_and_set(configuration)
    except ConfigException as error:
        raise CredentialsError(f"auth-provider: {error}") from None
    if not (header := configuration.api_key.get("BearerToken")):
        raise CredentialsError("auth-provider: only oidc and gcp are supported")
    return str(header).removeprefix("Bearer ")
