package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// TopicConfigs returns the settings in force for each topic, the broker's defaults included. A topic
// is absent if it is missing, or if this user lacks the DescribeConfigs ACL on it.
func (c *Client) TopicConfigs(ctx context.Context, names ...string) (map[string]map[string]string, error) {
	configs := make(map[string]map[string]string, len(names))
	if len(names) == 0 {
		return configs, nil
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range names {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name})
	}
	err := c.retry(ctx, "read the settings of "+list(names), func() error {
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		failed := failures{request: kmsg.DescribeConfigs}
		var denied []string
		for _, r := range resp.Resources {
			if r.ErrorCode == kerr.UnknownTopicOrPartition.Code {
				denied = append(denied, r.ResourceName)
			}
			if !failed.ok("topic "+r.ResourceName, r.ErrorCode, r.ErrorMessage) {
				continue
			}
			configs[r.ResourceName] = make(map[string]string, len(r.Configs))
			for _, entry := range r.Configs {
				if entry.Value != nil {
					configs[r.ResourceName][entry.Name] = *entry.Value
				}
			}
		}
		if failed.err != nil {
			return failed.err
		}
		return c.checkMissing(ctx, denied)
	})
	if err != nil {
		return nil, err
	}
	return configs, nil
}

// SetTopicConfigs changes the given settings of a topic, all or none, and leaves its others alone.
// Brokers learn of the change a moment later.
func (c *Client) SetTopicConfigs(ctx context.Context, topic string, configs map[string]string) error {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	for _, key := range slices.Sorted(maps.Keys(configs)) {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{
			Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: new(configs[key]),
		})
	}
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Resources = append(req.Resources, resource)
	return c.retry(ctx, "change the settings of "+topic, func() error {
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil {
			return err
		}
		failed := failures{request: kmsg.IncrementalAlterConfigs}
		for _, r := range resp.Resources {
			failed.ok("topic "+topic, r.ErrorCode, r.ErrorMessage)
		}
		return failed.err
	})
}
