// Command genschema writes the JSON Schemas in schemas/. Run it from the module's root.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/fleetwright/fleetwright/shared/schema"
)

func main() {
	files, err := schema.Generate()
	if err != nil {
		log.Fatal(err)
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join("schemas", name), data, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
