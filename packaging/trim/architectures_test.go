//go:build slow

package main

import "testing"

func TestRemoveSectionOnOtherLayouts(t *testing.T) {
	for layout, goarch := range map[string]string{"32-bit": "arm", "big-endian": "s390x", "64 KiB pages": "arm64"} {
		t.Run(layout, func(t *testing.T) { assertSectionRemoval(t, goarch) })
	}
}
