//! A pooled buffer beside a new allocation. Each is filled once, then given back or freed.

use std::hint::black_box;
use std::time::Duration;

use bytes::Bytes;
use metapool_bench::{Bench, Target, runtime, time, time_threads};
use metapool_buffers::{BufferPool, ByteSize};
use metapool_core::ResourceManager;

const SIZES: [usize; 5] = [4 << 10, 64 << 10, 256 << 10, 1 << 20, 8 << 20];
const BATCH: u64 = 16;

#[derive(Clone, Copy)]
enum Shape {
    Alone,
    Frozen,
    TwoThreads,
    /// Several are alive together and then all go, as the requests of a burst do.
    Batch,
}

const SHAPES: [(&str, Shape); 4] = [
    ("one at a time", Shape::Alone),
    ("frozen into Bytes", Shape::Frozen),
    ("on two threads", Shape::TwoThreads),
    ("16 at a time", Shape::Batch),
];

impl Shape {
    fn time<B: Into<Bytes>>(self, operations: u64, fill: impl Fn() -> B + Sync) -> Duration {
        match self {
            Self::Alone => time(operations, fill),
            Self::Frozen => time(operations, || -> Bytes { fill().into() }),
            Self::TwoThreads => time_threads(2, operations, fill),
            Self::Batch => {
                time(operations, || Vec::from_iter((0..BATCH).map(|_| fill()))) / BATCH as u32
            }
        }
    }
}

pub(crate) fn run(bench: &mut Bench) {
    let (runtime, manager) = (runtime(), ResourceManager::new());
    let pool = manager
        .register(
            BufferPool::builder("io")
                .max_bytes(ByteSize::mib(256))
                .build()
                .unwrap(),
        )
        .unwrap();
    runtime.block_on(manager.start()).unwrap();

    for (size, (name, shape)) in SIZES
        .into_iter()
        .flat_map(|size| SHAPES.map(|shape| (size, shape)))
    {
        let Some(case) = bench.case(format!("{} KiB, {name}", size >> 10)) else {
            continue;
        };
        let source = vec![1_u8; size];
        let pooled = || {
            let mut buffer = pool.try_acquire_capacity(size).unwrap();
            buffer.extend_from_slice(black_box(&source)).unwrap();
            buffer
        };
        let case = case
            .ours("metapool", |operations| shape.time(operations, pooled))
            .peer("Vec", |operations| {
                shape.time(operations, || black_box(&source).to_vec())
            });
        if size >= 64 << 10 {
            case.target(Target::Faster(1.0)).run()
        } else {
            case.run()
        }
    }
}
