package ekssim

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SignIn is the action to deny for a cluster that has no access entry for its callers.
const SignIn = "SignIn"

// Creator is the access key of whoever made the cluster, whom EKS makes its administrator.
const Creator = "sandbox"

// tokenLife holds whatever the URL's own expiry says.
const tokenLife = 15 * time.Minute

// Front returns a cluster's endpoint. It checks each call's token, and passes the call on to an API server that must
// let it impersonate: the user is the caller's access key, in one group. As elsewhere in the simulation, any signature is good.
// The Creator is an administrator too, and may have other access keys.
func (s *Service) Front(group string, apiServer http.Handler, creatorKeys ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := callerOf(r.Header.Get("Authorization"))
		if err != nil || s.Denied(SignIn) {
			status := apierrors.NewUnauthorized("Unauthorized").ErrStatus // EKS gives no reason
			status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnauthorized)
			_ = json.NewEncoder(w).Encode(status) // the caller has gone
			return
		}
		r = r.Clone(r.Context())
		for name := range r.Header {
			if name == "Authorization" || strings.HasPrefix(name, "Impersonate-") {
				r.Header.Del(name)
			}
		}
		r.Header.Set(authenticationv1.ImpersonateUserHeader, "eks:"+caller)
		r.Header.Set(authenticationv1.ImpersonateGroupHeader, group)
		if caller == Creator || slices.Contains(creatorKeys, caller) {
			r.Header.Add(authenticationv1.ImpersonateGroupHeader, "system:masters")
		}
		apiServer.ServeHTTP(w, r)
	})
}

// callerOf checks a token as aws-iam-authenticator does before it asks STS, and returns its access key.
func callerOf(authorization string) (string, error) {
	encoded, ok := strings.CutPrefix(authorization, "Bearer k8s-aws-v1.")
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil {
		return "", errors.New("not an EKS token")
	}
	signed, err := url.Parse(string(text))
	if err != nil {
		return "", err
	}
	query := signed.Query()
	expires, badExpiry := strconv.Atoi(query.Get("X-Amz-Expires"))
	date, badDate := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	scope := strings.Split(query.Get("X-Amz-Credential"), "/") // key, date, region, service, "aws4_request"
	switch {
	case query.Get("Action") != "GetCallerIdentity" || len(scope) != 5 || scope[3] != "sts" || !query.Has("X-Amz-Signature"):
		return "", errors.New("not a presigned GetCallerIdentity")
	case !slices.Contains(strings.Split(query.Get("X-Amz-SignedHeaders"), ";"), "x-k8s-aws-id"):
		return "", errors.New("the cluster's name is not signed")
	case badExpiry != nil || expires < 0 || expires > int(tokenLife.Seconds()):
		return "", errors.New("X-Amz-Expires is missing or too long")
	case badDate != nil || time.Since(date) > tokenLife:
		return "", errors.New("the token has expired")
	}
	return scope[0], nil
}
