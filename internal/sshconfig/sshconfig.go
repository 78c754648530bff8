package sshconfig

import "example.com/kcl/internal/existing"

func Write(c *existing.Cluster) (string, error) { return c.WriteSSHConfig() }
func KnownHosts(c *existing.Cluster) string     { return c.KnownHosts() }
func BastionAlias(c *existing.Cluster) string   { return c.BastionAlias() }
