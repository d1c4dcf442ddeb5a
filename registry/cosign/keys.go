package cosign

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

var indentation = regexp.MustCompile(`(?m)^[ \t\x{feff}]+`)

// ParseKeys reads one or more ECDSA, RSA or Ed25519 public keys in PEM, as in cosign.pub.
func ParseKeys(text []byte) ([]crypto.PublicKey, error) {
	text = indentation.ReplaceAll(text, nil)
	var keys []crypto.PublicKey
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		key, err := parseKey(block)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", len(keys)+1, err)
		}
		keys = append(keys, key)
	}
	if len(keys) < bytes.Count(text, []byte("-----BEGIN")) {
		return nil, errors.New("a PEM block is damaged; copy cosign.pub again, with its line breaks")
	}
	if len(keys) == 0 {
		return nil, errors.New("no public key found; it starts with -----BEGIN PUBLIC KEY-----, as cosign.pub does")
	}
	return keys, nil
}

func parseKey(block *pem.Block) (crypto.PublicKey, error) {
	switch block.Type {
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case "PUBLIC KEY":
	default:
		return nil, fmt.Errorf("found a %q block where a PUBLIC KEY, as in cosign.pub, is needed", block.Type)
	}
	key, err := x509.ParsePKIXPublicKey(block.Bytes)
	if err != nil {
		return nil, err
	}
	switch key.(type) {
	case *ecdsa.PublicKey, *rsa.PublicKey, ed25519.PublicKey:
		return key, nil
	}
	return nil, fmt.Errorf("%T is not an ECDSA, RSA or Ed25519 key", key)
}

// signedBy reports whether one of the keys made the signature.
func signedBy(keys []crypto.PublicKey, message, signature []byte) bool {
	// The hash depends on the key's size, cosign's version and the key service, and is not recorded.
	sum256, sum384, sum512 := sha256.Sum256(message), sha512.Sum384(message), sha512.Sum512(message)
	for hash, sum := range map[crypto.Hash][]byte{crypto.SHA256: sum256[:], crypto.SHA384: sum384[:], crypto.SHA512: sum512[:]} {
		if slices.ContainsFunc(keys, func(key crypto.PublicKey) bool {
			switch key := key.(type) {
			case *ecdsa.PublicKey:
				return ecdsa.VerifyASN1(key, sum, signature)
			case *rsa.PublicKey:
				return rsa.VerifyPKCS1v15(key, hash, sum, signature) == nil || rsa.VerifyPSS(key, hash, sum, signature, nil) == nil
			case ed25519.PublicKey:
				return hash == crypto.SHA512 && (ed25519.Verify(key, message, signature) ||
					ed25519.VerifyWithOptions(key, sum, signature, &ed25519.Options{Hash: hash}) == nil)
			}
			return false
		}) {
			return true
		}
	}
	return false
}
