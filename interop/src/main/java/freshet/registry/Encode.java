package freshet.registry;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.google.protobuf.CodedOutputStream;
import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.DescriptorProtos.FileDescriptorSet;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.TextFormat;
import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;

/**
 * Encodes the values of serde/registry/testdata with Java's Avro and Protobuf libraries.
 *
 * <p>Arguments: that folder, a Protobuf descriptor set, and the file to write, which maps each
 * value's name to its payload in hex.
 */
public final class Encode {
    private Encode() {}

    public static void main(String[] args) throws Exception {
        ObjectMapper json = new ObjectMapper();
        Map<String, Descriptor> messages = messages(Path.of(args[1]));
        ObjectNode payloads = json.createObjectNode();
        for (Map.Entry<String, JsonNode> entry : json.readTree(new File(args[0], "values.json")).properties()) {
            JsonNode spec = entry.getValue();
            byte[] payload = spec.has("message")
                    ? protobuf(messages.get(spec.get("message").asText()), spec.get("value").asText())
                    : avro(args[0], spec);
            payloads.put(entry.getKey(), HexFormat.of().formatHex(payload));
        }
        json.writerWithDefaultPrettyPrinter().writeValue(new File(args[2]), payloads);
    }

    /** With a reader's schema, gives the value as that reader sees it and would write it. */
    private static byte[] avro(String folder, JsonNode spec) throws IOException {
        Schema writer = new Schema.Parser().parse(new File(folder, spec.get("schema").asText()));
        Object value = new GenericDatumReader<>(writer)
                .read(null, DecoderFactory.get().jsonDecoder(writer, spec.get("value").toString()));
        byte[] written = write(writer, value);
        if (!spec.has("reader")) {
            return written;
        }
        Schema reader = new Schema.Parser().parse(new File(folder, spec.get("reader").asText()));
        return write(reader, new GenericDatumReader<>(writer, reader)
                .read(null, DecoderFactory.get().binaryDecoder(written, null)));
    }

    private static byte[] write(Schema schema, Object value) throws IOException {
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        BinaryEncoder encoder = EncoderFactory.get().directBinaryEncoder(out, null);
        new GenericDatumWriter<>(schema).write(value, encoder);
        return out.toByteArray();
    }

    private static byte[] protobuf(Descriptor type, String text) throws IOException {
        DynamicMessage.Builder builder = DynamicMessage.newBuilder(type);
        TextFormat.merge(text, builder);
        DynamicMessage message = builder.build();
        byte[] out = new byte[message.getSerializedSize()];
        message.writeTo(CodedOutputStream.newInstance(out));
        return out;
    }

    /** Each file of the set must follow its imports. */
    private static Map<String, Descriptor> messages(Path set) throws Exception {
        Map<String, FileDescriptor> files = new HashMap<>();
        Map<String, Descriptor> messages = new HashMap<>();
        for (FileDescriptorProto proto : FileDescriptorSet.parseFrom(Files.readAllBytes(set)).getFileList()) {
            FileDescriptor[] imports = proto.getDependencyList().stream().map(files::get).toArray(FileDescriptor[]::new);
            FileDescriptor file = FileDescriptor.buildFrom(proto, imports);
            files.put(file.getName(), file);
            collect(file.getMessageTypes(), messages);
        }
        return messages;
    }

    private static void collect(List<Descriptor> types, Map<String, Descriptor> into) {
        for (Descriptor type : types) {
            into.put(type.getFullName(), type);
            collect(type.getNestedTypes(), into);
        }
    }
}
