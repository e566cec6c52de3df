package main

import (
	"archive/tar"
	"crypto/x509"
	"io"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func build(t *testing.T) v1.Image {
	dir := t.TempDir()
	if err := write([]byte("binary"), "arm64", "v1.2.3", dir); err != nil {
		t.Fatal(err)
	}
	index := must(layout.ImageIndexFromPath(dir))
	return must(index.Image(must(index.IndexManifest()).Manifests[0].Digest))
}

func TestTheImageIsReproducibleAndHasWhatAPodNeeds(t *testing.T) {
	image := build(t)
	if must(image.Digest()) != must(build(t).Digest()) {
		t.Error("two builds differ")
	}
	config, files := must(image.ConfigFile()), map[string][]byte{}
	archive := tar.NewReader(mutate.Extract(image))
	for header, err := archive.Next(); err == nil; header, err = archive.Next() {
		files["/"+header.Name] = must(io.ReadAll(archive))
	}
	if config.Architecture != "arm64" || config.Config.User != "65532:65532" || string(files[config.Config.Entrypoint[0]]) != "binary" {
		t.Errorf("the configuration is %+v", config)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(files["/etc/ssl/certs/ca-certificates.crt"]) {
		t.Error("it has no root certificate")
	}
}
