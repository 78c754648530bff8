"""Nova's compute driver.

A server boots nothing, as with Nova's fake driver, unless its flavor has the extra spec
kcl:hypervisor. That is the URL of a test's hypervisor (hypervisor_test.go), which is handed the
server's config drive and asked for its console.
"""

import base64
import json
import urllib.request
from typing import Any

from nova import objects
from nova.api.metadata import base as metadata
from nova.context import RequestContext
from nova.network import model
from nova.virt import fake

TIMEOUT_SECONDS = 300


class RelayDriver(fake.FakeDriver):
    def spawn(
        self,
        context: RequestContext,
        instance: objects.Instance,
        *args: Any,
        network_info: model.NetworkInfo,
        **kwargs: Any,
    ) -> None:
        if url := address_of(instance):
            server = {
                "name": instance.display_name,
                "portIDs": [vif["id"] for vif in network_info],
                "configDrive": config_drive(instance, network_info),
            }
            call("PUT", url, json.dumps(server).encode())
        super().spawn(context, instance, *args, network_info=network_info, **kwargs)

    def destroy(
        self, context: RequestContext, instance: objects.Instance, *args: Any, **kwargs: Any
    ) -> None:
        if url := address_of(instance):
            call("DELETE", url)
        super().destroy(context, instance, *args, **kwargs)

    def get_console_output(self, _context: RequestContext, instance: objects.Instance) -> bytes:
        url = address_of(instance)
        return call("GET", url + "/console") if url else b""


def address_of(instance: objects.Instance) -> str | None:
    hypervisor = instance.flavor.extra_specs.get("kcl:hypervisor")
    return f"{hypervisor}/servers/{instance.uuid}" if hypervisor else None


def config_drive(instance: objects.Instance, network_info: model.NetworkInfo) -> dict[str, str]:
    """The files that Nova puts on a drive, in base64 by path."""
    # Nova assumes a DHCP server where Neutron shows none. Without one it writes the addresses out.
    network_info = model.NetworkInfo.hydrate(network_info.json())
    for vif in network_info:
        for subnet in vif["network"]["subnets"]:
            subnet["meta"].pop("dhcp_server", None)
    files = metadata.InstanceMetadata(instance, network_info=network_info)
    return {
        path: base64.b64encode(data.encode() if isinstance(data, str) else data).decode()
        for path, data in files.metadata_for_config_drive()
    }


def call(method: str, url: str, body: bytes | None = None) -> bytes:
    request = urllib.request.Request(url, body, method=method)
    with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as reply:
        return bytes(reply.read())
