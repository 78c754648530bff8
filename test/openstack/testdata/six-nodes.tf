# The resources that kcl makes for one control-plane node and five workers.
terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack" }
  }
}

locals {
  rules = concat([for i in range(6) : "nodes"], [for i in range(5) : "control-plane"])
}

data "openstack_networking_network_v2" "public" {
  name = "public"
}

data "openstack_images_image_v2" "debian" {
  name = "debian-12"
}

data "openstack_compute_flavor_v2" "medium" {
  name = "m1.medium"
}

resource "openstack_networking_network_v2" "race" {
  name = "race"
}

resource "openstack_networking_subnet_v2" "race" {
  network_id = openstack_networking_network_v2.race.id
  cidr       = "10.0.0.0/24"
}

resource "openstack_networking_router_v2" "race" {
  external_network_id = data.openstack_networking_network_v2.public.id
}

resource "openstack_networking_router_interface_v2" "race" {
  router_id = openstack_networking_router_v2.race.id
  subnet_id = openstack_networking_subnet_v2.race.id
}

resource "openstack_networking_secgroup_v2" "race" {
  for_each = toset(local.rules)
  name     = each.key
}

resource "openstack_networking_secgroup_rule_v2" "race" {
  count             = length(local.rules)
  security_group_id = openstack_networking_secgroup_v2.race[local.rules[count.index]].id
  remote_group_id   = openstack_networking_secgroup_v2.race["nodes"].id
  direction         = "ingress"
  ethertype         = "IPv4"
  protocol          = "tcp"
  port_range_min    = count.index + 1
  port_range_max    = count.index + 1
}

resource "openstack_networking_port_v2" "race" {
  count              = 6
  network_id         = openstack_networking_network_v2.race.id
  security_group_ids = [for name, group in openstack_networking_secgroup_v2.race : group.id if name == "nodes" || count.index == 0]
  fixed_ip {
    subnet_id = openstack_networking_subnet_v2.race.id
  }
}

resource "openstack_networking_floatingip_v2" "race" {
  pool       = data.openstack_networking_network_v2.public.name
  port_id    = openstack_networking_port_v2.race[0].id
  depends_on = [openstack_networking_router_interface_v2.race]
}

resource "openstack_compute_servergroup_v2" "race" {
  count    = 2
  name     = "race"
  policies = ["soft-anti-affinity"]
}

resource "openstack_compute_instance_v2" "race" {
  count     = 6
  name      = "race-${count.index}"
  image_id  = data.openstack_images_image_v2.debian.id
  flavor_id = data.openstack_compute_flavor_v2.medium.id
  user_data = file("user-data")
  network {
    port = openstack_networking_port_v2.race[count.index].id
  }
  scheduler_hints {
    group = openstack_compute_servergroup_v2.race[min(count.index, 1)].id
  }
}
