package registry

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// builtIn are the folders of the imports that a registry knows without a reference.
var builtIn = []string{"google/protobuf/", "google/type/", "confluent/"}

// A spelling gives a file's text, and its imports in the order of their references.
type spelling func(protoreflect.FileDescriptor) (string, []protoreflect.FileImport, error)

func spellFile(file protoreflect.FileDescriptor, spell spelling, spelled map[string]Reference) (Reference, error) {
	if ref, ok := spelled[file.Path()]; ok {
		return ref, nil
	}
	if file.IsPlaceholder() {
		return Reference{}, fmt.Errorf("%s is not linked into this program: import its Go package", file.Path())
	}
	text, imports, err := spell(file)
	if err != nil {
		return Reference{}, fmt.Errorf("cannot print %s: %w", file.Path(), err)
	}
	ref := Reference{Name: file.Path(), Schema: text}
	for _, imported := range imports {
		if slices.ContainsFunc(builtIn, func(folder string) bool { return strings.HasPrefix(imported.Path(), folder) }) {
			continue
		}
		used, err := spellFile(imported.FileDescriptor, spell, spelled)
		if err != nil {
			return ref, err
		}
		ref.References = append(ref.References, used)
	}
	spelled[ref.Name] = ref
	return ref, nil
}

// sourceSpelling is .proto source, with relative names.
func sourceSpelling(file protoreflect.FileDescriptor) (text string, imports []protoreflect.FileImport, err error) {
	for i := range file.Imports().Len() {
		imports = append(imports, file.Imports().Get(i))
	}
	text, err = (&protoprint.Printer{Compact: true}).PrintProtoToString(file)
	return text, imports, err
}

// compiledSpelling is the descriptor in base64, as Confluent's Python client sends it. The registry
// makes text of it in the way that Java's client does, with absolute names and a message for each map.
func compiledSpelling(file protoreflect.FileDescriptor) (string, []protoreflect.FileImport, error) {
	var imports, public []protoreflect.FileImport
	for i := range file.Imports().Len() {
		if imported := file.Imports().Get(i); imported.IsPublic {
			public = append(public, imported)
		} else {
			imports = append(imports, imported)
		}
	}
	descriptor := protodesc.ToFileDescriptorProto(file)
	dropImpliedJSONNames(descriptor.GetExtension(), descriptor.GetMessageType())
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(descriptor)
	return base64.StdEncoding.EncodeToString(data), append(imports, public...), err
}

// dropImpliedJSONNames keeps only those that the source must have stated. Go's generated code has one
// for each field, where Java's and Python's have not.
func dropImpliedJSONNames(fields []*descriptorpb.FieldDescriptorProto, messages []*descriptorpb.DescriptorProto) {
	for _, f := range fields {
		words := strings.Split(f.GetName(), "_")
		for i, word := range words {
			if i > 0 && word != "" {
				words[i] = strings.ToUpper(word[:1]) + word[1:]
			}
		}
		if f.GetJsonName() == strings.Join(words, "") {
			f.JsonName = nil
		}
	}
	for _, m := range messages {
		dropImpliedJSONNames(slices.Concat(m.GetField(), m.GetExtension()), m.GetNestedType())
	}
}

// parseProto reads either spelling, without its imports. compiled tells which it was.
func parseProto(text string) (file *descriptorpb.FileDescriptorProto, compiled bool, err error) {
	if data, err := base64.StdEncoding.DecodeString(text); err == nil {
		file = new(descriptorpb.FileDescriptorProto)
		return file, true, proto.Unmarshal(data, file)
	}
	problems := reporter.NewHandler(nil)
	tree, err := parser.Parse("schema", strings.NewReader(text), problems)
	if err != nil {
		return nil, false, err
	}
	parsed, err := parser.ResultFromAST(tree, false, problems)
	if err != nil {
		return nil, false, err
	}
	return parsed.FileDescriptorProto(), false, nil
}

// reexports returns the import that a file stands for, if it has no message and one public import.
func reexports(text string) string {
	file, _, err := parseProto(text)
	if err != nil || len(file.GetMessageType()) > 0 || len(file.GetPublicDependency()) != 1 {
		return ""
	}
	if at := int(file.GetPublicDependency()[0]); at >= 0 && at < len(file.GetDependency()) {
		return file.GetDependency()[at]
	}
	return ""
}

// unwrap returns the text whose messages a schema's indexes count.
func unwrap(s schema) string {
	for {
		name := reexports(s.text)
		at := slices.IndexFunc(s.references, func(r Reference) bool { return r.Name == name })
		if name == "" || at < 0 {
			return s.text
		}
		s.text, s.references = s.references[at].Schema, s.references[at].References
	}
}
