package quantity_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/internal/quantity"
)

// Pods store these spellings.
func TestEachAmountHasOneSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"4000m": "4", "0.5": "500m", "1e3": "1k", "0Gi": "0", "100u": "1m", "1073741824": "1Gi", "1.5Gi": "1536Mi",
		"1000Mi": "1000Mi", "1G": "1G", "128M": "128M", "3072": "3Ki", "1Ei": "1152921504606846976", "-1": "-1",
	} {
		got, err := quantity.Parse(text)
		assert.NoError(t, err)
		assert.Equal(t, want, got, text)
	}
}

func TestAbsurdAmountsAreRefusedUnparsed(t *testing.T) {
	for _, text := range []string{"1e-999999999", "1E+999999999", "1e99", strings.Repeat("9", 100), "lots"} {
		_, err := quantity.Parse(text)
		assert.Error(t, err, text)
	}
}

func TestAQuantityThatWouldBeSlowToCompareIsRefused(t *testing.T) {
	for _, value := range []int64{0, 1} {
		for _, exponent := range []resource.Scale{999999999, -999999999} {
			assert.Error(t, quantity.Check(*resource.NewScaledQuantity(value, exponent)), "%de%d", value, exponent)
		}
	}
	for _, text := range []string{"0", "0m", "1n", "0e-99"} {
		assert.NoError(t, quantity.Check(resource.MustParse(text)), text)
	}
}

func TestOnlyWordsThatCouldBeQuantitiesMakeADocumentRisky(t *testing.T) {
	for document, want := range map[string]bool{
		`{"cpu":"500m","memory":1e3}`:                                false,
		`{"image":"a@sha256:` + strings.Repeat("1e23456f", 8) + `"}`: false,
		`{"cpu":"1e-999999999"}`:                                     true,
		`{"cpu":1E+999999999}`:                                       true,
		"{\"cpu\":\"\u00a01e-999999999 \"}":                          true,
		`{"memory":"` + strings.Repeat("9", 65) + `Ki"}`:             true,
	} {
		assert.Equal(t, want, quantity.HasRisky([]byte(document)), document)
	}
}
