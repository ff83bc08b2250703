package templates_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/rig"
)

func TestDiscoveryWithAContextFindsTheSame(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	found, err := inplace.Discover(r.Ctx, r.Clientset.Discovery())
	require.NoError(t, err)
	t.Log("the server behaves as", found.Version, "and is", r.Version)
	require.Equal(t, r.Capabilities, found)
	require.Equal(t, r.HasResize(t), found.Resize == inplace.ResizeSubresource)
}
