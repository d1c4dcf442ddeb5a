// Command linter prints the path of the project's golangci-lint, fetching it if need be.
package main

import (
	"fmt"
	"log"

	"github.com/skeg-sh/skeg/internal/sandbox"
)

func main() {
	path, err := sandbox.Linter.Path()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(path)
}
