// Package quantity gives each resource quantity one spelling, and keeps absurd ones away from
// apimachinery's arithmetic, which takes minutes over a value such as 1e-999999999.
package quantity

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	maxDigits         = 64
	maxExponentDigits = 2
	// maxPlaces is above what those two let through.
	maxPlaces = 200
)

// Check fails for a quantity that does not fit 64 bits, or has an absurd number of decimal places.
func Check(q resource.Quantity) error {
	// The test is written so that NaN, which a huge exponent gives, fails it too.
	size := math.Abs(q.AsApproximateFloat64())
	if !(size < math.MaxInt64) {
		return fmt.Errorf("quantity %g is out of range", size)
	}
	if size == 0 && q != (resource.Quantity{}) && q.AsDec().Scale() > maxPlaces {
		return fmt.Errorf("a quantity with %d decimal places is out of range", q.AsDec().Scale())
	}
	return nil
}

// Canonical spells q the same however it was written. Like the API server, it rounds up to a
// thousandth. Pods store the result, so it must never change.
func Canonical(q resource.Quantity) (string, error) {
	if err := Check(q); err != nil {
		return "", err
	}
	if math.Abs(q.AsApproximateFloat64()) >= math.MaxInt64/1024 {
		return resource.NewQuantity(q.Value(), resource.DecimalSI).String(), nil
	}
	milli := q.MilliValue()
	// Whole mebibytes read best in binary, and so do kibibytes that are not round thousands.
	if milli%(1000<<20) == 0 || milli%(1000<<10) == 0 && milli%(1000*1000) != 0 {
		return resource.NewQuantity(milli/1000, resource.BinarySI).String(), nil
	}
	return resource.NewMilliQuantity(milli, resource.DecimalSI).String(), nil
}

// Parse returns the canonical spelling of the quantity in text.
func Parse(text string) (string, error) {
	if Risky([]byte(text)) {
		return "", fmt.Errorf("quantity %.40q is out of range", text)
	}
	q, err := resource.ParseQuantity(text)
	if err != nil {
		return "", fmt.Errorf("%.40q is not a quantity: %w", text, err)
	}
	return Canonical(q)
}

// HasRisky reports whether a JSON document has a word that could be a quantity and is [Risky]. Most digests
// of images would be, but for their other letters.
func HasRisky(document []byte) bool {
	if !Risky(document) {
		return false
	}
	words := bytes.FieldsFunc(document, func(r rune) bool {
		return r != '+' && r != '-' && r != '.' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	return slices.ContainsFunc(words, func(word []byte) bool {
		return Risky(word) && len(bytes.Trim(word, "0123456789+-.eEinumkKMGTP")) == 0
	})
}

// Risky reports whether text has a number in it that would be slow to parse as a quantity.
func Risky(text []byte) bool {
	digits, limit := 0, maxDigits
	for _, c := range text {
		switch {
		case '0' <= c && c <= '9':
			if digits++; digits > limit {
				return true
			}
		case c == 'e' || c == 'E':
			digits, limit = 0, maxExponentDigits
		case digits == 0 && (c == '-' || c == '+'):
		default:
			digits, limit = 0, maxDigits
		}
	}
	return false
}
