package key

import (
	"github.com/caddysluice/caddy-sluice/internal/key/field"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
)

// A Reader identifies one request, in one zone after another. It must not be copied once used.
type Reader struct {
	*request.Request

	identity Identity
	scans    map[string]scan // by the field's path, since zones may share one

	// The usual request has one value, and needs no allocation for it.
	texts  [1]string
	values [1]value
	counts [1]int
}

// A scan is what came of looking for one field in the body.
type scan struct {
	values []string
	err    error
}

// Identify fills in the first template for which the request has values. The identity
// is good until the next call. The error is request.ErrBodyNotLoaded, or a rejection.
func (r *Reader) Identify(s *Scheme) (*Identity, error) {
	id := &r.identity
	if id.values == nil {
		id.values, id.counts = r.values[:0], r.counts[:0]
	}
	for _, t := range s.Templates {
		id.reset(t, s.masks)
		if applies, err := r.fill(id); applies || err != nil {
			return id, err
		}
	}
	return id, nil // the last template always applies
}

// Forget drops all that was read from the body.
func (r *Reader) Forget() { *r = Reader{Request: r.Request} }

func (r *Reader) fill(id *Identity) (applies bool, err error) {
	given := 0
	for _, p := range id.template.Placeholders {
		first := len(id.values)
		if err := r.collect(p, id); err != nil {
			return false, err
		}
		switch {
		case len(id.values) > first:
			given++
		case id.template.Partial:
			id.values = append(id.values, absent)
		default:
			return false, nil
		}
		id.complete(first)
		if id.names > maxKeys {
			return false, field.ErrTooManyValues
		}
	}
	return !id.template.Partial || given > 1, nil
}

// collect adds the request's values for p.
func (r *Reader) collect(p *Placeholder, id *Identity) error {
	if p.read == nil {
		v := value{text: request.NoAddress}
		if ip := r.ClientIP(); ip.IsValid() {
			v = id.masks.apply(ip)
		}
		id.values = append(id.values, v)
		return nil
	}

	first := len(id.values)
	texts, err := p.read(r)
	for i := 0; i < len(texts) && err == nil; i++ {
		err = id.add(first, p.mostValues, id.masks.valueOf(p.clean(texts[i])))
	}
	return err
}

// one makes a list of one text, which is good until the next call.
func (r *Reader) one(text string) ([]string, error) {
	r.texts[0] = text
	return r.texts[:], nil
}

func (r *Reader) bodyField(path string, f *field.Field) ([]string, error) {
	if found, known := r.scans[path]; known {
		return found.values, found.err
	}
	data, err := r.BodyData(buffer.MaxSize)
	if err != nil {
		return nil, err
	}
	values, err := f.InBody(r.Request.Request, data)
	if r.scans == nil {
		r.scans = map[string]scan{}
	}
	r.scans[path] = scan{values, err}
	return values, err
}

// wholeBody stands in for Caddy's placeholder, which reads without a cap.
func (r *Reader) wholeBody() ([]string, error) {
	data, err := r.BodyData(buffer.MaxSize)
	if err != nil {
		return nil, err
	}
	return r.one(string(data))
}
