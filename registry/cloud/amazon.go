package cloud

import (
	"context"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/google/go-containerregistry/pkg/authn"
)

var ecrHost = regexp.MustCompile(`^\d{12}\.dkr(?:\.ecr(-fips)?\.([a-z0-9-]+)\.amazonaws\.com(?:\.cn)?|-ecr(-fips)?\.([a-z0-9-]+)\.on\.aws)$`)

type amazon struct {
	load func(ctx context.Context, region string) (aws.Config, error)
}

// defaultAWSConfig is the SDK's chain. It ends at the node's role only if the administrator asked for ECR by name.
func defaultAWSConfig(nodeRole bool) func(context.Context, string) (aws.Config, error) {
	metadata := imds.ClientDisabled
	if nodeRole {
		metadata = imds.ClientDefaultEnableState
	}
	return func(ctx context.Context, region string) (aws.Config, error) {
		return config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithEC2IMDSClientEnableState(metadata))
	}
}

func (*amazon) Name() string            { return "ECR" }
func (*amazon) Serves(host string) bool { return ecrHost.MatchString(host) }

func (a *amazon) Login(ctx context.Context, host string) (login authn.AuthConfig, err error) {
	match := ecrHost.FindStringSubmatch(host)
	fips, region := match[1]+match[3] != "", match[2]+match[4]
	settings, err := a.load(ctx, region)
	if err != nil {
		return login, err
	}
	answer, err := ecr.NewFromConfig(settings, func(o *ecr.Options) {
		o.RetryMaxAttempts = 1
		if fips {
			o.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
		}
	}).GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{})
	if err != nil {
		return login, err
	}
	for _, data := range answer.AuthorizationData {
		decoded, err := base64.StdEncoding.DecodeString(aws.ToString(data.AuthorizationToken))
		if user, password, ok := strings.Cut(string(decoded), ":"); ok && err == nil {
			return authn.AuthConfig{Username: user, Password: password}, nil
		}
	}
	return login, errors.New("GetAuthorizationToken returned no usable token")
}
