// Package clusterfile reads, validates, compares and prints cluster files. The types that hold their content are in package spec.
package clusterfile
