// Follows workflow-status, with nothing of podwire but the schema file.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/linkedin/goavro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: read-status BROKERS workflow-status.avsc")
	}
	schema, err := os.ReadFile(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	codec, err := goavro.NewCodec(string(schema))
	if err != nil {
		log.Fatal(err)
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...),
		kgo.ConsumerGroup("read-status-go"),
		kgo.ConsumeTopics("podwire.workflow-status"),
		// The default would also show the records of aborted transactions.
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	for {
		fetches := client.PollFetches(context.Background())
		fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
		for _, message := range fetches.Records() {
			// NativeFromSingle would refuse it: goavro's fingerprint of a schema with logical
			// types or nested records is not the one that Avro's specification gives.
			_, body, err := goavro.FingerprintFromSOE(message.Value)
			if err != nil {
				log.Fatal(err)
			}
			decoded, _, err := codec.NativeFromBinary(body)
			if err != nil {
				log.Fatal(err)
			}
			run := decoded.(map[string]any)
			fmt.Printf("%s %s%s\n", message.Key, run["phase"], cause(run))
		}
	}
}

// goavro gives a union as nil, or as a map from the branch's name to its value.
func cause(run map[string]any) string {
	if union, ok := run["failure"].(map[string]any); ok {
		return fmt.Sprintf(" %s", union["dev.podwire.Failure"].(map[string]any)["code"])
	}
	return ""
}
