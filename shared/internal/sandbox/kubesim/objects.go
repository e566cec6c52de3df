package kubesim

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// List returns the objects of a type, such as *corev1.Pod, by namespace and name. They must not be changed.
func List[T Object](c *Cluster) []T {
	defer c.lock()()
	return all[T](c)
}

// Get returns an object, or nil. It must not be changed.
func Get[T Object](c *Cluster, namespace, name string) T {
	defer c.lock()()
	return find[T](c, namespace, name)
}

// Edit changes any part of an object as it is now, its status included.
func Edit[T Object](c *Cluster, of T, edit func(T)) error {
	defer c.lock()()
	current, err := c.get(kindOf(of), of.GetNamespace(), of.GetName())
	if err != nil {
		return err
	}
	next := clone(current)
	edit(next.(T))
	return c.update(current, next)
}

// Pods returns every pod.
func (c *Cluster) Pods() []*corev1.Pod { return List[*corev1.Pod](c) }

// Nodes returns every Node.
func (c *Cluster) Nodes() []*corev1.Node { return List[*corev1.Node](c) }

// Events returns every event.
func (c *Cluster) Events() []*corev1.Event { return List[*corev1.Event](c) }

// Put creates or replaces objects. One that names no namespace goes in default.
func (c *Cluster) Put(objects ...Object) error {
	defer c.lock()()
	for _, o := range objects {
		o, k := clone(o), kindOf(o)
		if k.scope == namespaced {
			o.SetNamespace(cmp.Or(o.GetNamespace(), metav1.NamespaceDefault))
		}
		current, err := c.get(k, o.GetNamespace(), o.GetName())
		if err == nil {
			err = c.update(current, o)
		} else {
			err = c.create(o)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Apply puts the objects in YAML documents.
func (c *Cluster) Apply(manifests string) error {
	objects, err := Decode(manifests)
	if err != nil {
		return err
	}
	return c.Put(objects...)
}

// Decode reads YAML documents. It refuses unknown fields, and kinds that are not simulated.
func Decode(manifests string) (objects []Object, _ error) {
	documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifests)))
	format, _ := runtime.SerializerInfoForMediaType(codecs.SupportedMediaTypes(), runtime.ContentTypeYAML)
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		if text, err := yaml.ToJSON(document); err == nil && string(text) == "null" {
			continue
		}
		o, name, err := format.StrictSerializer.Decode(document, nil, nil)
		if err != nil {
			return nil, err
		}
		if findKind(o) == nil {
			return nil, fmt.Errorf("kind %s is not simulated", name.Kind)
		}
		objects = append(objects, o.(Object))
	}
}

// Delete deletes objects as kubectl does, with their finalizers and grace periods. It skips those that are gone.
func (c *Cluster) Delete(objects ...Object) {
	defer c.lock()()
	for _, o := range objects {
		if current, err := c.get(kindOf(o), o.GetNamespace(), o.GetName()); err == nil {
			c.delete(current, nil)
		}
	}
}

// Scale sets the replicas of a Deployment in the namespace default.
func (c *Cluster) Scale(deployment string, replicas int) error {
	of := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: deployment}}
	return Edit(c, of, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(replicas)) })
}
