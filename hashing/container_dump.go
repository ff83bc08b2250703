package hashing

import "encoding/json"

// dumpHash is a running 32-bit FNV-1a hash of a JSON object as the kubelet dumps it: every byte in
// decimal, as in "([]uint8)[123 34 105]". Feeding the digits straight in saves building that text.
type dumpHash uint32

const (
	dumpOffsetBasis dumpHash = 2166136261
	dumpPrime       dumpHash = 16777619

	// dumpAfterImageKey is newDump().text(`"image":"`), the start that every container shares.
	dumpAfterImageKey dumpHash = 0x323ecb63
)

// newDump starts after the object's opening brace, the only byte with no space before it.
func newDump() dumpHash {
	h := dumpOffsetBasis
	for _, c := range []byte("([]uint8)[123") {
		h = h.mix(c)
	}
	return h
}

func (h dumpHash) mix(c byte) dumpHash { return (h ^ dumpHash(c)) * dumpPrime }

// text adds JSON text, which has no byte below 32 and so none of one digit.
func (h dumpHash) text(s string) dumpHash {
	for i := range len(s) {
		c := s[i]
		h = h.mix(' ')
		if c >= 100 {
			h = h.mix('0' + c/100)
			c %= 100
		}
		h = h.mix('0' + c/10).mix('0' + c%10)
	}
	return h
}

// jsonText adds what encoding/json writes between the quotes of a string.
func (h dumpHash) jsonText(s string) dumpHash {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			// No valid name or image gets here. Encoding a string cannot fail.
			quoted, _ := json.Marshal(s)
			return h.text(string(quoted[1 : len(quoted)-1]))
		}
	}
	return h.text(s)
}

func (h dumpHash) sum() uint64 { return uint64(h.mix(']')) }
