package kube

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"k8s.io/client-go/rest"
)

// Connect returns a client of an EKS cluster, which signs in as the caller. A nil transport is the network.
func Connect(ctx context.Context, cfg aws.Config, cluster string, transport http.RoundTripper) (*Client, error) {
	out, err := eks.NewFromConfig(cfg).DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &cluster})
	if err != nil {
		return nil, fmt.Errorf("describing cluster %q: %w", cluster, err)
	}
	if out.Cluster.Endpoint == nil || out.Cluster.CertificateAuthority == nil {
		return nil, fmt.Errorf("cluster %q is %s, and has no endpoint yet", cluster, out.Cluster.Status)
	}
	config := &rest.Config{Host: *out.Cluster.Endpoint, Transport: transport}
	if transport == nil {
		config.CAData, err = base64.StdEncoding.DecodeString(aws.ToString(out.Cluster.CertificateAuthority.Data))
		if err != nil {
			return nil, fmt.Errorf("reading the certificate of cluster %q: %w", cluster, err)
		}
	}
	presigner := sts.NewPresignClient(sts.NewFromConfig(cfg, sts.WithAPIOptions(
		smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster), smithyhttp.SetHeaderValue("X-Amz-Expires", "60"),
	)))
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &signer{presigner: presigner, next: next} })
	return New(config)
}

// tokenReuse is well within a token's 15 minutes. The API server remembers a token, but asks STS about each new one.
const tokenReuse = 5 * time.Minute

// signer adds a token to each request.
type signer struct {
	presigner *sts.PresignClient
	next      http.RoundTripper

	mu      sync.Mutex
	token   string
	renewAt time.Time
}

func (s *signer) RoundTrip(r *http.Request) (*http.Response, error) {
	token, err := s.currentToken(r.Context())
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+token)
	return s.next.RoundTrip(r)
}

func (s *signer) currentToken(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now().Round(0) // the wall clock, which surely runs while the process is frozen
	if now.Before(s.renewAt) {
		return s.token, nil
	}
	signed, err := s.presigner.PresignGetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", fmt.Errorf("signing a token for the cluster: %w", err)
	}
	s.token, s.renewAt = "k8s-aws-v1."+base64.RawURLEncoding.EncodeToString([]byte(signed.URL)), now.Add(tokenReuse)
	return s.token, nil
}
