// Package digest makes the short digests that annotations hold.
package digest

import (
	"crypto/sha256"
	"encoding/base64"
	"strconv"
)

// Size is the length of a digest: 48 bits in base64. A digest is only ever compared with the
// one earlier value of its own field, so a change goes unseen once in 2^48.
const Size = 8

// Bytes returns the digest of b. Pods store it, so it must never change.
func Bytes(b []byte) string {
	sum := sha256.Sum256(b)
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// Strings returns the digest of a sequence of strings.
func Strings(parts ...string) string {
	var b []byte
	for _, part := range parts {
		b = AppendString(b, part)
	}
	return Bytes(b)
}

// AppendString appends s after its length, so that no two sequences are spelled alike.
func AppendString(b []byte, s string) []byte {
	b = strconv.AppendInt(b, int64(len(s)), 10)
	return append(append(b, ':'), s...)
}
