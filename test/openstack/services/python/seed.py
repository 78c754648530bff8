"""Fills the cloud with what its operator would. Tests make their own projects and users.

Usage: seed.py catalog|cloud
"""

import sys

from keystoneauth1.identity import v3
from keystoneauth1.session import Session

KEYSTONE = "http://127.0.0.1:5000/v3"
GLANCE = "http://127.0.0.1:9292/v2"
NEUTRON = "http://127.0.0.1:9696/v2.0"
NOVA = "http://127.0.0.1:8774/v2.1"

# What each region adds to the services' ports. SmallPages is RegionOne again, two items a page.
PORT_OFFSETS = {"RegionOne": 0, "SmallPages": 10000}
SERVICES = [
    ("image", "glance", 9292, ""),
    ("network", "neutron", 9696, ""),
    ("compute", "nova", 8774, "/v2.1"),
    ("volumev3", "cinderv3", 8776, "/v3/%(project_id)s"),
    ("load-balancer", "octavia", 9876, ""),
]
# ID, name, processors, memory in MB, disk in GB.
FLAVORS = [
    ("2", "m1.small", 1, 2048, 20),
    ("3", "m1.medium", 2, 4096, 40),
    ("4", "m1.large", 4, 8192, 80),
    ("5", "m1.diskless", 2, 4096, 0),
]
# Without an aggregate for the default zone too, a server that asks for it may land on any host.
ZONES = {"nova": ["host-1", "host-2"], "annex": ["host-3"]}
IMAGE_BYTES = 4 << 20


def create(admin: Session, api: str, kind: str, **fields: object) -> str:
    return str(admin.post(f"{api}/{kind}s", json={kind: fields}).json()[kind]["id"])


def add_service(admin: Session, kind: str, name: str, urls: dict[str, str]) -> None:
    service = create(admin, KEYSTONE, "service", type=kind, name=name)
    for region, url in urls.items():
        where = {"region_id": region, "interface": "public", "url": url}
        create(admin, KEYSTONE, "endpoint", service_id=service, **where)


def seed_catalog(admin: Session) -> None:
    create(admin, KEYSTONE, "region", id="SmallPages")
    add_service(admin, "placement", "placement", {"RegionOne": "http://127.0.0.1:8778"})
    for kind, name, port, path in SERVICES:
        urls = {region: f"http://127.0.0.1:{port + n}{path}" for region, n in PORT_OFFSETS.items()}
        add_service(admin, kind, name, urls)
    create(admin, KEYSTONE, "role", name="load-balancer_member")


def seed_network(admin: Session) -> None:
    """The sandbox's external network, whose machines can so carry these floating IPs."""
    external = {
        "router:external": True,
        "provider:network_type": "flat",
        "provider:physical_network": "public",
    }
    create(
        admin,
        NEUTRON,
        "subnet",
        name="public",
        network_id=create(admin, NEUTRON, "network", name="public", **external),
        ip_version=4,
        cidr="203.0.113.0/24",
        allocation_pools=[{"start": "203.0.113.10", "end": "203.0.113.254"}],
        enable_dhcp=False,
    )


def seed_compute(admin: Session) -> None:
    for flavor, name, vcpus, ram, disk in FLAVORS:
        create(admin, NOVA, "flavor", id=flavor, name=name, vcpus=vcpus, ram=ram, disk=disk)
    for zone, hosts in ZONES.items():
        fields = {"aggregate": {"name": zone, "availability_zone": zone}}
        aggregate = admin.post(f"{NOVA}/os-aggregates", json=fields).json()["aggregate"]["id"]
        action = f"{NOVA}/os-aggregates/{aggregate}/action"
        for host in hosts:
            admin.post(action, json={"add_host": {"host": host}})


def seed_image(admin: Session) -> None:
    """Its bytes are never booted."""
    image = {
        "name": "debian-12",
        "visibility": "public",
        "disk_format": "raw",
        "container_format": "bare",
        "os_distro": "debian",
        "os_version": "12",
        "architecture": "x86_64",
    }
    made = admin.post(f"{GLANCE}/images", json=image).json()["id"]
    binary = {"Content-Type": "application/octet-stream"}
    admin.put(f"{GLANCE}/images/{made}/file", data=bytes(IMAGE_BYTES), headers=binary)


def main(stage: str) -> None:
    login = v3.Password(
        KEYSTONE,
        username="admin",
        password="admin",
        project_name="admin",
        user_domain_id="default",
        project_domain_id="default",
    )
    admin = Session(login)
    stages = {"catalog": [seed_catalog], "cloud": [seed_network, seed_compute, seed_image]}
    for step in stages[stage]:
        step(admin)


if __name__ == "__main__":
    main(sys.argv[1])
