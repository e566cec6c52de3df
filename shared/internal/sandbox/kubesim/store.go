package kubesim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/google/btree"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Like the real watch cache, a table remembers its last keptChanges changes, and all those of the last keptFor.
const (
	keptChanges = 100
	keptFor     = 75 * time.Second
)

// table holds the objects of one kind. A stored object is never changed: a write replaces it.
type table struct {
	rows    *btree.BTreeG[row]
	history []change
	// forgotten is the last version that a watch can no longer replay.
	forgotten uint64
}

type row struct {
	key    string
	object Object
}

// change has no before for a creation, and no after for a deletion.
type change struct {
	version       uint64
	at            time.Time
	before, after Object
}

func newTable() *table {
	return &table{rows: btree.NewG(16, func(a, b row) bool { return a.key < b.key })}
}

func key(namespace, name string) string { return namespace + "/" + name }

func keyOf(o Object) string { return key(o.GetNamespace(), o.GetName()) }

func clone[T Object](o T) T { return o.DeepCopyObject().(T) }

// all returns the objects of a type, by namespace and name.
func all[T Object](c *Cluster) []T {
	var none T
	rows := c.tables[kindOf(none)].rows
	objects := make([]T, 0, rows.Len())
	rows.Ascend(func(r row) bool {
		objects = append(objects, r.object.(T))
		return true
	})
	return objects
}

// find returns an object, or nil.
func find[T Object](c *Cluster, namespace, name string) (found T) {
	if r, ok := c.tables[kindOf(found)].rows.Get(row{key: key(namespace, name)}); ok {
		return r.object.(T)
	}
	return found
}

func (c *Cluster) get(k *kind, namespace, name string) (Object, error) {
	r, ok := c.tables[k].rows.Get(row{key: key(namespace, name)})
	if !ok {
		return nil, apierrors.NewNotFound(k.resource, name)
	}
	return r.object, nil
}

// write replaces before with after. Either may be nil.
func (c *Cluster) write(before, after Object) {
	c.version++
	t := c.tables[kindOf(cmp.Or(before, after))]
	if after == nil {
		t.rows.Delete(row{key: keyOf(before)})
	} else {
		after.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
		after.SetResourceVersion(strconv.FormatUint(c.version, 10))
		t.rows.ReplaceOrInsert(row{keyOf(after), after})
	}
	c.reindex(before, after)
	t.history = append(t.history, change{c.version, time.Now(), before, after})
	for len(t.history) > keptChanges && time.Since(t.history[0].at) > keptFor {
		t.forgotten, t.history = t.history[0].version, t.history[1:]
	}
	if c.onWrite != nil {
		c.onWrite(before, after)
	}
	c.notify()
}

func (c *Cluster) notify() {
	close(c.written)
	c.written = make(chan struct{})
}

// since returns the changes after a version.
func (t *table) since(version uint64) ([]change, error) {
	if version < t.forgotten {
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", version, t.forgotten))
	}
	first, _ := slices.BinarySearchFunc(t.history, version+1, func(ch change, v uint64) int { return cmp.Compare(ch.version, v) })
	return t.history[first:], nil
}

// create takes ownership of the object.
func (c *Cluster) create(o Object) error {
	k := kindOf(o)
	// Names and UIDs look random, so that nothing can rely on their order. An odd factor never repeats.
	c.serial++
	drawn := uint32(c.serial) * 0x9e3779b1
	if o.GetName() == "" && o.GetGenerateName() != "" {
		o.SetName(fmt.Sprintf("%s%08x", o.GetGenerateName(), drawn))
	}
	if err := c.checkNames(k, o); err != nil {
		return err
	}
	o.SetUID(types.UID(fmt.Sprintf("%08x-0000-4000-8000-%012x", drawn, c.serial)))
	o.SetCreationTimestamp(now())
	o.SetGeneration(1)
	admit(o)
	if err := validate(o); err != nil {
		return err
	}
	c.write(nil, o)
	return nil
}

// add creates what a controller has made, which cannot be refused.
func (c *Cluster) add(o Object) { utilruntime.Must(c.create(o)) }

var errModified = errors.New("the object has been modified; please apply your changes to the latest version and try again")

// update takes ownership of the object. It removes one that is being deleted and has lost its last finalizer.
func (c *Cluster) update(current, o Object) error {
	k := kindOf(o)
	if version := o.GetResourceVersion(); version != "" && version != current.GetResourceVersion() {
		return apierrors.NewConflict(k.resource, o.GetName(), errModified)
	}
	if err := cmp.Or(validate(o), checkFinalizers(current, o)); err != nil {
		return err
	}
	o.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	o.SetUID(current.GetUID())
	o.SetResourceVersion(current.GetResourceVersion())
	o.SetGeneration(current.GetGeneration())
	o.SetCreationTimestamp(current.GetCreationTimestamp())
	o.SetDeletionTimestamp(current.GetDeletionTimestamp())
	o.SetDeletionGracePeriodSeconds(current.GetDeletionGracePeriodSeconds())
	switch {
	case isRemovable(o):
		c.write(current, nil)
	case !equality.Semantic.DeepEqual(current, o):
		c.write(current, o)
	}
	return nil
}

// modify stores a controller's change to an object, and returns the result.
func modify[T Object](c *Cluster, current T, edit func(T)) T {
	next := clone(current)
	edit(next)
	c.write(current, next)
	return next
}

func isRemovable(o Object) bool {
	return o.GetDeletionTimestamp() != nil && *o.GetDeletionGracePeriodSeconds() == 0 && len(o.GetFinalizers()) == 0
}

func checkPreconditions(o Object, options *metav1.DeleteOptions) error {
	if p := options.Preconditions; p != nil && p.UID != nil && *p.UID != o.GetUID() {
		return apierrors.NewConflict(kindOf(o).resource, o.GetName(), fmt.Errorf("the UID in the precondition (%s) does not match the UID in record (%s)", *p.UID, o.GetUID()))
	}
	return nil
}

// delete removes an object, or marks it if it has finalizers or a grace period. A nil grace is the object's own.
// A second deletion can only shorten the period, which still counts from the first. If that is over, a second is left.
func (c *Cluster) delete(o Object, grace *int64) {
	var seconds int64
	if pod, ok := o.(*corev1.Pod); ok && pod.Spec.NodeName != "" && !isFinished(pod) {
		seconds = *cmp.Or(grace, pod.Spec.TerminationGracePeriodSeconds)
	}
	began := now().Time
	if deadline := o.GetDeletionTimestamp(); deadline != nil {
		was := *o.GetDeletionGracePeriodSeconds()
		if seconds >= was {
			return
		}
		began = deadline.Add(-time.Duration(was) * time.Second)
	}
	ends := began.Add(time.Duration(seconds) * time.Second)
	if ends.Before(now().Time) {
		ends, seconds = now().Time, min(seconds, 1)
	}
	marked := clone(o)
	marked.SetDeletionTimestamp(new(metav1.NewTime(ends)))
	marked.SetDeletionGracePeriodSeconds(&seconds)
	if isRemovable(marked) {
		marked = nil
	}
	c.write(o, marked)
}
