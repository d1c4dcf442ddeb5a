package remote

import (
	"crypto/rand"
	"crypto/sha512"
	"encoding/pem"
	"errors"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	"golang.org/x/crypto/ssh"
)

// Signer returns the armoured signature of a commit.
type Signer func(commit []byte) (string, error)

// ParseKey reads an SSH private key. The passphrase may be empty.
func ParseKey(key, passphrase string) (ssh.Signer, error) {
	if passphrase == "" {
		return ssh.ParsePrivateKey([]byte(key))
	}
	return ssh.ParsePrivateKeyWithPassphrase([]byte(key), []byte(passphrase))
}

// NewSigner reads an armoured OpenPGP key or an SSH key.
func NewSigner(key, passphrase string) (Signer, error) {
	if !strings.Contains(key, "BEGIN PGP") {
		signer, err := ParseKey(key, passphrase)
		return func(commit []byte) (string, error) { return signSSH(signer, commit) }, err
	}
	ring, err := openpgp.ReadArmoredKeyRing(strings.NewReader(key))
	if err != nil {
		return nil, err
	}
	if len(ring) != 1 || ring[0].PrivateKey == nil {
		return nil, errors.New("it must hold one private key")
	}
	return func(commit []byte) (string, error) {
		var signature strings.Builder
		err := openpgp.ArmoredDetachSign(&signature, ring[0], strings.NewReader(string(commit)), nil)
		return signature.String(), err
	}, ring[0].DecryptPrivateKeys([]byte(passphrase))
}

// signSSH follows OpenSSH's PROTOCOL.sshsig.
func signSSH(signer ssh.Signer, commit []byte) (string, error) {
	const magic = "SSHSIG"
	type scope struct{ Namespace, Reserved, Hash string }
	common := string(ssh.Marshal(scope{Namespace: "git", Hash: "sha512"}))
	sum := sha512.Sum512(commit)
	algorithm := signer.PublicKey().Type()
	if algorithm == ssh.KeyAlgoRSA {
		algorithm = ssh.KeyAlgoRSASHA512
	}
	field := func(data []byte) string { return string(ssh.Marshal(struct{ Data []byte }{data})) }
	signature, err := signer.(ssh.AlgorithmSigner).SignWithAlgorithm(rand.Reader, []byte(magic+common+field(sum[:])), algorithm)
	if err != nil {
		return "", err
	}
	const version = "\x00\x00\x00\x01"
	blob := magic + version + field(signer.PublicKey().Marshal()) + common + field(ssh.Marshal(signature))
	return string(pem.EncodeToMemory(&pem.Block{Type: "SSH SIGNATURE", Bytes: []byte(blob)})), nil
}
