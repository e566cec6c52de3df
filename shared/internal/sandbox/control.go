package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// controlPrefix starts the paths by which another process steers a sandbox.
const controlPrefix = "/sandbox/"

// maxControlBytes bounds a control's argument and its answer.
const maxControlBytes = 64 << 10

// Control is something that a running sandbox can be told to do, with an argument of type T.
type Control[T any] struct {
	name  string
	apply func(*Sandbox, T) error
}

// The controls.
var (
	BootControl         = Control[BootMode]{"boot", (*Sandbox).SetBoot}
	ShortageControl     = Control[Shortage]{"shortage", (*Sandbox).SetShortage}
	InterruptControl    = Control[string]{"interrupt", (*Sandbox).Interrupt}
	MaintenanceControl  = Control[Maintenance]{"maintenance", (*Sandbox).ScheduleMaintenance}
	ImpairControl       = Control[Impairment]{"impair", (*Sandbox).Impair}
	PublishImageControl = Control[string]{"publish-image", (*Sandbox).PublishImage}
	ZonalShiftControl   = Control[ZonalShift]{"zonal-shift", (*Sandbox).SetZonalShift}
)

func (s *Sandbox) controls() http.Handler {
	mux := http.NewServeMux()
	BootControl.register(mux, s)
	ShortageControl.register(mux, s)
	InterruptControl.register(mux, s)
	MaintenanceControl.register(mux, s)
	ImpairControl.register(mux, s)
	PublishImageControl.register(mux, s)
	ZonalShiftControl.register(mux, s)
	JobsControl.register(mux, s)
	CancelJobsControl.register(mux, s)
	return mux
}

func (c Control[T]) register(mux *http.ServeMux, s *Sandbox) {
	mux.HandleFunc("POST "+controlPrefix+c.name, func(w http.ResponseWriter, r *http.Request) {
		var argument T
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxControlBytes)).Decode(&argument)
		if err == nil {
			err = c.apply(s, argument)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})
}

// Send has the sandbox at an endpoint carry the control out.
func (c Control[T]) Send(ctx context.Context, endpoint string, argument T) error {
	const advice = "start `fleetwright sandbox`, and paste its export lines into this shell"
	if endpoint == "" {
		return errors.New("AWS_ENDPOINT_URL is not set: " + advice)
	}
	body, err := json.Marshal(argument)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(endpoint, "/")+controlPrefix+c.name, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("AWS_ENDPOINT_URL: %w", err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("no sandbox answers: %w\n  %s", err, advice)
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusUnprocessableEntity:
		refusal, err := io.ReadAll(io.LimitReader(response.Body, maxControlBytes))
		return errors.Join(errors.New(strings.TrimSpace(string(refusal))), err)
	}
	return fmt.Errorf("%s is not a sandbox of this version, for it answered %s: %s", endpoint, response.Status, advice)
}
