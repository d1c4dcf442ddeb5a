package cloud

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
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

// Login calls GetAuthorizationToken itself: the SDK's ECR client would cost every user 2 MiB of memory.
func (a *amazon) Login(ctx context.Context, host string) (login authn.AuthConfig, err error) {
	match := ecrHost.FindStringSubmatch(host)
	settings, err := a.load(ctx, match[2]+match[4])
	if err != nil {
		return login, err
	}
	req, err := tokenRequest(ctx, settings, ecrEndpoint(ctx, settings, match[1]+match[3] != ""))
	if err != nil {
		return login, err
	}
	if settings.HTTPClient == nil {
		settings.HTTPClient = awshttp.NewBuildableClient()
	}
	resp, err := settings.HTTPClient.Do(req)
	if err != nil {
		return login, err
	}
	defer resp.Body.Close()
	var answer struct {
		AuthorizationData []struct{ AuthorizationToken []byte }
		Code              string `json:"__type"`
		Message           string
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&answer)
	if resp.StatusCode != http.StatusOK {
		return login, errors.New(strings.TrimSpace(fmt.Sprintf("GetAuthorizationToken: %s %.100s %.500s", resp.Status, answer.Code, answer.Message)))
	}
	for _, data := range answer.AuthorizationData {
		if user, password, ok := strings.Cut(string(data.AuthorizationToken), ":"); ok && err == nil {
			return authn.AuthConfig{Username: user, Password: password}, nil
		}
	}
	return login, errors.New("GetAuthorizationToken returned no usable token")
}

func tokenRequest(ctx context.Context, settings aws.Config, endpoint string) (*http.Request, error) {
	const body = "{}"
	identity, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-amz-json-1.1")
	req.Header.Set("X-Amz-Target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken")
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	return req, v4.NewSigner().SignHTTP(ctx, identity, req, hash, "ecr", settings.Region, time.Now())
}

// ecrEndpoint honours the SDK's settings for endpoints. The environment beats the profile.
func ecrEndpoint(ctx context.Context, settings aws.Config, fips bool) string {
	var env config.EnvConfig
	var profile config.SharedConfig
	for _, source := range settings.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			env = source
		case config.SharedConfig:
			profile = source
		}
	}
	// These three only read fields and variables, and never fail.
	ignored, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, settings.ConfigSources)
	inEnv, _, _ := env.GetServiceBaseEndpoint(ctx, "ECR")
	inProfile, _, _ := profile.GetServiceBaseEndpoint(ctx, "ECR")
	if custom := cmp.Or(inEnv, env.BaseEndpoint, inProfile, profile.BaseEndpoint); custom != "" && !ignored {
		return custom
	}
	service := "ecr"
	if fips || cmp.Or(env.UseFIPSEndpoint, profile.UseFIPSEndpoint) == aws.FIPSEndpointStateEnabled {
		service = "ecr-fips"
	}
	domain, dualStackDomain := "amazonaws.com", "api.aws"
	if strings.HasPrefix(settings.Region, "cn-") {
		domain, dualStackDomain = "amazonaws.com.cn", "api.amazonwebservices.com.cn"
	}
	if cmp.Or(env.UseDualStackEndpoint, profile.UseDualStackEndpoint) == aws.DualStackEndpointStateEnabled {
		return fmt.Sprintf("https://%s.%s.%s", service, settings.Region, dualStackDomain)
	}
	return fmt.Sprintf("https://api.%s.%s.%s", service, settings.Region, domain)
}
