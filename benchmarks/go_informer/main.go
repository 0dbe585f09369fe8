// The peer in Go: a shared informer that sends a summary of each pod change to Kafka, as Avro.
//
// It is what a team would write in a day. It keeps no checkpoint and uses no transactions.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

var schema = avro.MustParse(`{"type": "record", "name": "Change", "fields": [
	{"name": "Change", "type": "string"},
	{"name": "UID", "type": "string"},
	{"name": "Name", "type": "string"},
	{"name": "Namespace", "type": "string"},
	{"name": "Version", "type": "string"},
	{"name": "Node", "type": "string"},
	{"name": "Phase", "type": "string"},
	{"name": "Reason", "type": "string"},
	{"name": "Labels", "type": {"type": "map", "values": "string"}},
	{"name": "Containers", "type": {"type": "array", "items": {
		"type": "record", "name": "Container", "fields": [
			{"name": "Name", "type": "string"},
			{"name": "Image", "type": "string"},
			{"name": "State", "type": "string"},
			{"name": "Reason", "type": "string"},
			{"name": "Message", "type": "string"},
			{"name": "ExitCode", "type": "int"},
			{"name": "Restarts", "type": "int"}]}}}]}`)

type change struct {
	Change, UID, Name, Namespace, Version, Node, Phase, Reason string
	Labels                                                     map[string]string
	Containers                                                 []container
}

type container struct {
	Name, Image, State, Reason, Message string
	ExitCode, Restarts                  int32
}

func summary(kind string, pod *corev1.Pod) change {
	found := change{
		Change: kind, UID: string(pod.UID), Name: pod.Name, Namespace: pod.Namespace,
		Version: pod.ResourceVersion, Node: pod.Spec.NodeName, Phase: string(pod.Status.Phase),
		Reason: pod.Status.Reason, Labels: pod.Labels,
	}
	for _, status := range pod.Status.ContainerStatuses {
		one := container{Name: status.Name, Image: status.Image, Restarts: status.RestartCount}
		if ended := status.State.Terminated; ended != nil {
			one.State, one.ExitCode = "terminated", ended.ExitCode
			one.Reason, one.Message = ended.Reason, ended.Message
		} else if waiting := status.State.Waiting; waiting != nil {
			one.State, one.Reason, one.Message = "waiting", waiting.Reason, waiting.Message
		} else {
			one.State = "running"
		}
		found.Containers = append(found.Containers, one)
	}
	return found
}

// The usual way to save an informer's memory.
func withoutManagedFields(object any) (any, error) {
	if accessor, err := meta.Accessor(object); err == nil {
		accessor.SetManagedFields(nil)
	}
	return object, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	kubeconfig := flag.String("kubeconfig", "", "path of the kubeconfig")
	brokers := flag.String("brokers", "", "a Kafka broker")
	topic := flag.String("topic", "", "the topic to write")
	contentType := flag.String("content-type", "application/json", "what to ask the API server for")
	flag.Parse()

	config := must(clientcmd.BuildConfigFromFlags("", *kubeconfig))
	config.ContentType, config.AcceptContentTypes = *contentType, *contentType
	// It lingers for as long as podwire collects events for one commit.
	producer := must(kgo.NewClient(
		kgo.SeedBrokers(*brokers), kgo.DefaultProduceTopic(*topic),
		kgo.ProducerLinger(100*time.Millisecond),
	))
	ctx := context.Background()
	publish := func(kind string, object any) {
		if gone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = gone.Obj
		}
		pod := object.(*corev1.Pod)
		record := &kgo.Record{
			Key:   []byte(pod.Namespace + "/" + pod.Labels["podwire.dev/run"]),
			Value: must(avro.Marshal(schema, summary(kind, pod))),
		}
		producer.Produce(ctx, record, func(record *kgo.Record, err error) { must(record, err) })
		if kind == "deleted" && strings.HasSuffix(pod.Name, "999") {
			must(0, producer.Flush(ctx))
			fmt.Println(pod.Name)
		}
	}

	factory := informers.NewSharedInformerFactoryWithOptions(
		must(kubernetes.NewForConfig(config)), 0,
		informers.WithTransform(withoutManagedFields),
	)
	handler := must(factory.Core().V1().Pods().Informer().AddEventHandler(
		cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { publish("added", object) },
			UpdateFunc: func(_, object any) { publish("modified", object) },
			DeleteFunc: func(object any) { publish("deleted", object) },
		},
	))
	factory.Start(ctx.Done())
	cache.WaitForCacheSync(ctx.Done(), handler.HasSynced)
	must(0, producer.Flush(ctx))
	fmt.Println("ready")
	select {}
}
