import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;
import tickwire.Descriptor;
import tickwire.Disconnect;
import tickwire.EventLoop;
import tickwire.Link;
import tickwire.LinkListener;
import tickwire.ManagedQueue;
import tickwire.Message;
import tickwire.Peer;
import tickwire.Publisher;
import tickwire.Queue;
import tickwire.Range;
import tickwire.Session;
import tickwire.Source;
import tickwire.Subscriber;
import tickwire.TickwireException;
import tickwire.Topic;
import tickwire.TopicListener;

/** Tests the Java API: {@code Api SHM_CHANNEL MULTICAST_CHANNEL DIRECTORY}. */
public class Api {
    static final Duration PATIENCE = Duration.ofSeconds(60);

    public static void main(String[] args) throws Exception {
        try (EventLoop inline = EventLoop.inline(EventLoop.Idle.BLOCK, EventLoop.ANY_CORE);
                EventLoop background = EventLoop.background(EventLoop.Idle.BLOCK, EventLoop.ANY_CORE)) {
            for (EventLoop loop : List.of(inline, background)) {
                topics(loop, args[0]);
                topics(loop, args[1]);
                links(loop);
                noGarbage(loop, args[1]);
            }
            CompletableFuture.runAsync(() -> fails(IllegalStateException.class, "belongs to", inline::poll)).get();
        }
        badArguments(args[0]);
        closingAndInterrupting(args[0]);
        unhandledLoss(args[0]);
        aFailedMessageStaysInDoubt();
        queues(Path.of(args[2]));
    }

    static void same(Object actual, Object expected) {
        if (!Objects.equals(actual, expected)) {
            throw new AssertionError("expected " + expected + ", but got " + actual);
        }
    }

    static <T extends Throwable> T fails(Class<T> type, String words, Runnable action) {
        try {
            action.run();
        } catch (RuntimeException thrown) {
            if (type.isInstance(thrown) && String.valueOf(thrown.getMessage()).contains(words)) {
                return type.cast(thrown);
            }
            throw thrown;
        }
        throw new AssertionError("nothing was thrown, where " + words + " should have been");
    }

    static ByteBuffer bytes(String text) {
        return StandardCharsets.UTF_8.encode(text);
    }

    static String text(ByteBuffer bytes) {
        return StandardCharsets.UTF_8.decode(bytes).toString();
    }

    static void refuse(Object anything) {
        throw new ArithmeticException("the listener failed");
    }

    /** Takes events one at a time, and describes each. */
    static class Log implements TopicListener, LinkListener {
        Object latest;
        Source source;

        @Override
        public void onMessage(Message it) {
            source = it.source();
            latest = source.name() + (it.hasLabel() ? "#" + it.label() : "") + " " + text(it.payload());
        }

        @Override
        public void onSourceUp(Source it) {
            latest = "up " + it.name();
        }

        @Override
        public void onSourceEnded(Source it) {
            latest = "ended " + it.name();
        }

        @Override
        public void onConnected(Peer peer) {
            latest = peer;
        }

        @Override
        public void onDisconnected(Disconnect disconnect) {
            latest = disconnect;
        }

        Object next(Subscriber subscriber) {
            same(subscriber.poll(this, 1, PATIENCE), 1);
            return latest;
        }

        Object next(Link link) {
            same(link.poll(this, 1, PATIENCE), 1);
            return latest;
        }
    }

    static void topics(EventLoop loop, String channel) {
        Log log = new Log();
        try (Publisher publisher = Publisher.open(loop, channel, "prices/\u20ac");
                Subscriber subscriber = Subscriber.open(loop, channel, "prices/#")) {
            subscriber.selectLabels(5);
            same(log.next(subscriber), "up prices/\u20ac");
            Topic yen = publisher.addTopic("prices/jpy");
            same(log.next(subscriber), "up prices/jpy");
            publisher.awaitSubscribers(1, PATIENCE);

            String large = "x".repeat(1 << 20);
            ByteBuffer direct = ByteBuffer.allocateDirect(9).put(bytes("..direct.")).position(2).limit(8);
            yen.send(4, bytes("unwanted"));
            yen.send(5, direct);
            yen.send(new byte[0]);
            yen.send(bytes(large).asReadOnlyBuffer());
            same(log.next(subscriber), "prices/jpy#5 direct");
            same(log.next(subscriber), "prices/jpy ");
            same(log.next(subscriber).equals("prices/jpy " + large), true);

            publisher.send(bytes("first"));
            publisher.send(bytes("second"));
            fails(ArithmeticException.class, "listener", () -> subscriber.poll(Api::refuse, 10, PATIENCE));
            same(log.next(subscriber), "prices/\u20ac second");
            publisher.awaitConfirmed(new Range(0, 2), 0, PATIENCE);
            same(publisher.counter("messages_sent"), 6L);

            publisher.send(bytes("third"));
            fails(IllegalStateException.class, "calling it",
                    () -> subscriber.poll(message -> subscriber.poll(log, 1), 1, PATIENCE));
            publisher.send(bytes("fourth"));
            publisher.send(bytes("fifth"));
            same(subscriber.poll(message -> subscriber.close(), 10, PATIENCE), 1);
        }
    }

    static void links(EventLoop loop) {
        Log log = new Log();
        try (Link server = Link.listen(loop, "rum://127.0.0.1:0?ack=manual", "orders");
                Link client = Link.connect(loop, "rum://127.0.0.1:" + server.port());
                Queue orders = client.queue("orders")) {
            log.next(client);
            Peer peer = (Peer) log.next(server);
            long sequence = orders.send(bytes("buy"));
            server.poll(order -> {
                same(order.source().peer(), peer);
                try (Queue fills = server.queue(peer, "fills")) {
                    fills.send(order.payload());
                }
                server.markProcessed(order.source(), order.sequence());
            }, 1, PATIENCE);
            same(log.next(client), "fills buy");
            orders.awaitProcessed(PATIENCE);
            same(orders.progress().processed(), sequence + 1);

            orders.send(bytes("sell"));
            same(log.next(server), "orders sell");
            server.disconnect(peer);
            same(((Disconnect) log.next(server)).peer(), peer);
            Disconnect.InDoubt inDoubt = ((Disconnect) log.next(client)).inDoubt().get(0);
            same(new Range(inDoubt.received().start(), inDoubt.unsent().end()), new Range(sequence + 1, sequence + 2));
        }
    }

    static void aFailedMessageStaysInDoubt() {
        Log log = new Log();
        Link server = Link.listen("rum://127.0.0.1:0", "#");
        try (Link client = Link.connect("rum://127.0.0.1:" + server.port()); Queue orders = client.queue("orders")) {
            log.next(client);
            log.next(server);
            orders.send(bytes("buy"));
            fails(ArithmeticException.class, "listener", () -> server.poll(Api::refuse, 1, PATIENCE));
            server.close();
            same(((Disconnect) log.next(client)).inDoubt().size(), 1);
        }
    }

    static long allocated() {
        return ((com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean()).getCurrentThreadAllocatedBytes();
    }

    /** Less than a byte for each message, even before the compiler has removed anything. */
    static void expectNoGarbage(Runnable oneMessage) {
        oneMessage.run();
        allocated();
        long before = allocated();
        for (int count = 0; count < 2000; count++) {
            oneMessage.run();
        }
        same((allocated() - before) / 2000, 0L);
    }

    static void noGarbage(EventLoop loop, String channel) {
        ByteBuffer payload = ByteBuffer.allocateDirect(120);
        TopicListener ignore = message -> {};
        try (Publisher publisher = Publisher.open(loop, channel, "a");
                Subscriber subscriber = Subscriber.open(loop, channel, "a")) {
            subscriber.poll(ignore, 1, PATIENCE);
            expectNoGarbage(() -> {
                publisher.send(payload);
                publisher.flush();
                same(subscriber.poll(ignore, 1, PATIENCE), 1);
            });
        }
    }

    static void badArguments(String channel) {
        same(fails(TickwireException.class, "iface", () -> Publisher.open("rmm://239.1.1.1:1?ifase=lo", "a")).kind(),
                TickwireException.Kind.BAD_NAME);
        fails(NullPointerException.class, "null", () -> Subscriber.open(channel, null));
        try (Publisher publisher = Publisher.open(channel, "a")) {
            fails(NullPointerException.class, "", () -> publisher.send((ByteBuffer) null));
            fails(TickwireException.class, "too large", () -> publisher.send(new byte[17 << 20]));
            same(fails(TickwireException.class, "1 subscribers", () -> publisher.awaitSubscribers(1, Duration.ZERO))
                    .kind(), TickwireException.Kind.TIMED_OUT);
        }
    }

    static void closingAndInterrupting(String channel) throws Exception {
        Log log = new Log();
        Subscriber subscriber = Subscriber.open(channel, "silent");
        Thread.currentThread().interrupt();
        fails(TickwireException.class, "interrupted", () -> log.next(subscriber));
        same(Thread.interrupted(), true);

        Publisher publisher = Publisher.open(channel, "busy");
        Thread closer = new Thread(() -> {
            while (publisher.counter("messages_sent") < 100) {
                Thread.yield();
            }
            publisher.close();
            subscriber.close();
        });
        closer.start();
        fails(IllegalStateException.class, "closed", () -> {
            while (true) {
                publisher.send(bytes("racing"));
            }
        });
        fails(IllegalStateException.class, "closed", () -> log.next(subscriber));
        closer.join();
        publisher.close();
    }

    static void unhandledLoss(String channel) {
        try (Publisher publisher = Publisher.open(channel + "-small?ring-size=4KiB", "a");
                Subscriber subscriber = Subscriber.open(channel + "-small?passive=on", "a")) {
            same(new Log().next(subscriber), "up a");
            for (int count = 0; count < 1000; count++) {
                publisher.send(new byte[100]);
            }
            same(fails(TickwireException.class, "lost", () -> subscriber.poll(message -> {}, 1000, PATIENCE)).kind(),
                    TickwireException.Kind.UNHANDLED_LOSS);
        }
        try (Publisher publisher = Publisher.open(channel, "a"); Subscriber subscriber = Subscriber.open(channel, "a")) {
            same(new Log().next(subscriber), "up a");
            publisher.abort();
            fails(TickwireException.class, "vanished", () -> new Log().next(subscriber));
        }
    }

    static void queues(Path directory) {
        Session.mqsc(directory, "DEFINE QLOCAL(AUDIT); DEFINE QLOCAL(ORDERS) STREAMQ(AUDIT)");
        fails(TickwireException.class, "DEFIN", () -> Session.mqsc(directory, "DEFIN"));
        try (Session session = Session.open(directory); ManagedQueue orders = session.queue("ORDERS")) {
            same(fails(TickwireException.class, "NONE", () -> session.queue("NONE")).reason(), 2085);
            Map<String, Object> properties = Map.of("lot", 100L, "price", 1.5, "is", true, "side", "\ud83d\udcc8");
            Descriptor request = Descriptor.PLAIN.withCorrelationId("c1").withReplyTo("AUDIT").withProperties(properties);
            orders.put(bytes("one"));
            String id = orders.put(request.withPersistence(true), bytes("two"));

            fails(ArithmeticException.class, "listener", () -> orders.process(Api::refuse, PATIENCE));
            same(orders.browse(9).get(0).descriptor().backoutCount(), 1);
            try (Session.Unit unit = session.begin()) {
                Descriptor got = orders.getReply("c1", PATIENCE).orElseThrow().descriptor();
                same(List.of(got.messageId(), got.replyTo(), got.properties()), List.of(id, "AUDIT", properties));
                same(got.persistent(), true);
                unit.commit();
            }
            Session.Unit forgotten = session.begin();
            orders.put(bytes("never"));
            forgotten.close();
            same(orders.process(body -> same(text(body), "one"), PATIENCE), true);
            same(orders.get(Duration.ZERO), Optional.empty());
            same(session.queue("AUDIT").depth(), 2L);

            ByteBuffer payload = ByteBuffer.allocateDirect(120);
            Consumer<ByteBuffer> ignore = body -> {};
            expectNoGarbage(() -> {
                orders.put(payload);
                same(orders.process(ignore, PATIENCE), true);
            });
        }
    }
}
