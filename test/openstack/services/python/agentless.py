"""Neutron's mechanism driver. Without one, Nova fails every server with PortBindingFailed."""

from neutron_lib import constants
from neutron_lib.api.definitions import portbindings
from neutron_lib.plugins.ml2 import api


class AgentlessDriver(api.MechanismDriver):
    """Binds any port on any host, and wires nothing."""

    connectivity = portbindings.CONNECTIVITY_L2

    def initialize(self) -> None:
        """There is nothing to set up."""

    def bind_port(self, context: api.PortContext) -> None:
        context.set_binding(
            context.segments_to_bind[0][api.ID],
            portbindings.VIF_TYPE_BRIDGE,
            {portbindings.CAP_PORT_FILTER: True},
            status=constants.PORT_STATUS_ACTIVE,
        )
