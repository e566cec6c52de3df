// Zipfunctions replaces each binary that it is given with <binary>.zip, in the form that Lambda takes.
// The same binary always gives the same zip, so that Terraform updates only the functions that changed.
package main

import (
	"archive/zip"
	"bytes"
	"log"
	"os"
	"time"
)

func main() {
	for _, path := range os.Args[1:] {
		if err := pack(path); err != nil {
			log.Fatal(err)
		}
	}
}

func pack(path string) error {
	binary, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	header := &zip.FileHeader{Name: "bootstrap", Method: zip.Deflate, Modified: time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)}
	header.SetMode(0o755)
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	entry, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	if _, err := entry.Write(binary); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	if err := os.WriteFile(path+".zip", packed.Bytes(), 0o644); err != nil {
		return err
	}
	return os.Remove(path)
}
