package sandbox

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"
)

// parallelTests is far above the number of cores, because the tests mostly wait.
const parallelTests = "12"

// Main is the body of a TestMain whose tests share one cluster. It sets *cluster before they run.
func Main(m *testing.M, cluster **Cluster) int {
	err := flag.Set("test.parallel", parallelTests) // a default: the command line is parsed later
	if err == nil {
		*cluster, err = Start(context.Background())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the sandbox did not start:", err)
		return 1
	}
	defer (*cluster).Stop()
	return m.Run()
}
