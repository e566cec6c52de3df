package kube

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"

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
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return signer{presigner, next} })
	return New(config)
}

// signer gives each request a token of its own. Signing makes no call, so a cache would only add a way to expire.
type signer struct {
	presigner *sts.PresignClient
	next      http.RoundTripper
}

func (s signer) RoundTrip(r *http.Request) (*http.Response, error) {
	signed, err := s.presigner.PresignGetCallerIdentity(r.Context(), &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, fmt.Errorf("signing a token for the cluster: %w", err)
	}
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer k8s-aws-v1."+base64.RawURLEncoding.EncodeToString([]byte(signed.URL)))
	return s.next.RoundTrip(r)
}
