package tickwire;

import java.math.BigInteger;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;

/**
 * What travels with a message's body. A put fills in what is null. An id is 48 hexadecimal digits,
 * or any text of up to 24 bytes.
 *
 * @param messageId unique unless it is given
 * @param correlationId ties a reply to its request
 * @param expiry how long the message has left to live; null for ever
 * @param replyTo the queue on which the sender expects a reply
 * @param priority from 0 to 9, carried for the application
 * @param putTime when the message was put
 * @param user who put it
 * @param application the program that put it
 * @param backoutCount how often it was got and then backed out; a put ignores it
 * @param persistent whether it outlasts a power cut, as it also does on any queue with DEFPSIST(YES)
 * @param properties the application's own strings, numbers and booleans
 */
public record Descriptor(
        String messageId, String correlationId, Duration expiry, String replyTo, int priority, Instant putTime,
        String user, String application, int backoutCount, boolean persistent, Map<String, Object> properties) {

    /** The defaults, from which the {@code with} methods start. */
    public static final Descriptor PLAIN =
            new Descriptor(null, null, null, null, 0, null, null, null, 0, false, Map.of());

    private static final int FIELDS = 10;

    /** Copies the properties. */
    public Descriptor {
        properties = Map.copyOf(properties);
    }

    /** This descriptor with another correlation id. */
    public Descriptor withCorrelationId(String id) {
        return with(id, expiry, replyTo, properties);
    }

    /** This descriptor with another expiry. */
    public Descriptor withExpiry(Duration left) {
        return with(correlationId, left, replyTo, properties);
    }

    /** This descriptor with another reply queue. */
    public Descriptor withReplyTo(String queue) {
        return with(correlationId, expiry, queue, properties);
    }

    /** This descriptor with other properties. */
    public Descriptor withProperties(Map<String, ?> others) {
        return with(correlationId, expiry, replyTo, Map.copyOf(others));
    }

    /** This descriptor for a message that does, or does not, outlast a power cut. */
    public Descriptor withPersistence(boolean isPersistent) {
        return new Descriptor(messageId, correlationId, expiry, replyTo, priority, putTime, user, application,
                backoutCount, isPersistent, properties);
    }

    private Descriptor with(String id, Duration left, String queue, Map<String, Object> others) {
        return new Descriptor(messageId, id, left, queue, priority, putTime, user, application,
                backoutCount, persistent, others);
    }

    /** The strings of descriptor.rs. */
    String[] toFields() {
        Stream<Object> fields = Stream.of(messageId, correlationId, expiry == null ? null : expiry.toMillis(),
                replyTo, priority, putTime == null ? null : ChronoUnit.NANOS.between(Instant.EPOCH, putTime),
                user, application, backoutCount, persistent);
        Stream<String> pairs = properties.entrySet().stream()
                .flatMap(property -> Stream.of(property.getKey(), letter(property.getValue()) + property.getValue()));
        return Stream.concat(fields.map(field -> Objects.toString(field, "")), pairs).toArray(String[]::new);
    }

    private static String letter(Object value) {
        if (value instanceof Boolean) {
            return "b";
        } else if (value instanceof Double || value instanceof Float) {
            return "f";
        } else if (value instanceof BigInteger large && large.bitLength() >= Long.SIZE) {
            return "u";
        } else if (value instanceof Number) {
            return "i";
        } else if (value instanceof CharSequence) {
            return "t";
        }
        throw new IllegalArgumentException("a property is a string, a number or a boolean, not " + value.getClass());
    }

    static Descriptor read(Batch batch) {
        long count = batch.number();
        String[] fields = new String[FIELDS];
        Arrays.setAll(fields, index -> {
            String field = batch.text();
            return field.isEmpty() ? null : field;
        });
        Map<String, Object> properties = new HashMap<>();
        for (long index = FIELDS; index < count; index += 2) {
            properties.put(batch.text(), property(batch.text()));
        }
        return new Descriptor(fields[0], fields[1],
                fields[2] == null ? null : Duration.ofMillis(Long.parseLong(fields[2])), fields[3],
                Integer.parseInt(fields[4]), Instant.EPOCH.plusNanos(Long.parseUnsignedLong(fields[5])), fields[6],
                fields[7], Integer.parseInt(fields[8]), Boolean.parseBoolean(fields[9]), properties);
    }

    private static Object property(String lettered) {
        String value = lettered.substring(1);
        return switch (lettered.charAt(0)) {
            case 'b' -> Boolean.valueOf(value);
            case 'f' -> Double.valueOf(value);
            case 'u' -> new BigInteger(value);
            case 'i' -> Long.valueOf(value);
            default -> value;
        };
    }
}
