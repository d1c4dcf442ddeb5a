// Package cloud logs in to ECR, Artifact Registry and ACR with Skeg's own
// identity. Each is off unless its variables or REGISTRY_CLOUDS turn it on,
// serves only its own hosts, and does nothing until one of those is read.
package cloud

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/skeg-sh/skeg/registry"
)

// Config holds the variables that show which identities Skeg has.
type Config struct {
	// Clouds lists ecr, gar and acr, to use one whose identity shows in no variable. "none" turns all off.
	Clouds []string `env:"REGISTRY_CLOUDS"`

	AWSKeyID           string `env:"AWS_ACCESS_KEY_ID"`
	AWSWebIdentity     string `env:"AWS_WEB_IDENTITY_TOKEN_FILE"`
	AWSPodIdentity     string `env:"AWS_CONTAINER_CREDENTIALS_FULL_URI"`
	AWSTaskIdentity    string `env:"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"`
	AWSProfile         string `env:"AWS_PROFILE"`
	AWSCredentialsFile string `env:"AWS_SHARED_CREDENTIALS_FILE"`

	GoogleKeyFile string `env:"GOOGLE_APPLICATION_CREDENTIALS"`
	GoogleProject string `env:"PROJECT_ID"`

	AzureClient    string `env:"AZURE_CLIENT_ID"`
	AzureTenant    string `env:"AZURE_TENANT_ID"`
	AzureTokenFile string `env:"AZURE_FEDERATED_TOKEN_FILE"`
	AzureAuthority string `env:"AZURE_AUTHORITY_HOST"`
}

// New returns the clouds that are on. It reads no file and sends no request.
func New(c Config) (clouds []registry.Cloud, err error) {
	named := map[string]bool{}
	for _, name := range c.Clouds {
		switch name = strings.ToLower(strings.TrimSpace(name)); name {
		case "ecr", "gar", "acr", "none":
			named[name] = true
		case "":
		default:
			return nil, fmt.Errorf("REGISTRY_CLOUDS: %q is not one of ecr, gar, acr and none", name)
		}
	}
	if named["none"] {
		if len(named) > 1 {
			return nil, errors.New("REGISTRY_CLOUDS: none cannot stand beside a cloud")
		}
		return nil, nil
	}
	if named["ecr"] || cmp.Or(c.AWSKeyID, c.AWSWebIdentity, c.AWSPodIdentity, c.AWSTaskIdentity, c.AWSProfile, c.AWSCredentialsFile) != "" {
		clouds = append(clouds, &amazon{load: defaultAWSConfig(named["ecr"])})
	}
	if named["gar"] || c.GoogleKeyFile != "" || c.GoogleProject != "" {
		clouds = append(clouds, &google{keyFile: c.GoogleKeyFile, tokens: GoogleTokens()})
	}
	if c.AzureClient != "" && c.AzureTenant != "" && c.AzureTokenFile != "" {
		clouds = append(clouds, newAzure(c))
	} else if named["acr"] {
		return nil, errors.New("REGISTRY_CLOUDS: acr needs workload identity, which sets AZURE_CLIENT_ID, AZURE_TENANT_ID and AZURE_FEDERATED_TOKEN_FILE")
	}
	return clouds, nil
}
