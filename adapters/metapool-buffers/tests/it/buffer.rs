use std::io::{ErrorKind, Write};

use bytes::BufMut;
use tokio::io::AsyncReadExt;

use crate::{KIB, Rig, builder};

#[tokio::test]
async fn memory_is_reused_but_its_contents_are_out_of_reach() {
    let rig = Rig::start(builder(64)).await;
    let mut first = rig.pool.acquire().await.unwrap();
    first.resize(KIB, 0xAA).unwrap();
    let address = first.as_ptr();
    drop(first);

    let mut second = rig.pool.acquire().await.unwrap();
    assert_eq!((second.as_ptr(), second.len()), (address, 0));
    second.truncate(KIB);
    assert!(second.is_empty());
    second.resize(KIB, 0).unwrap();
    assert_eq!(*second, [0; KIB]);
    assert_eq!(
        (
            rig.metric("created.total").await,
            rig.metric("allocated.total").await
        ),
        (1, 2)
    );
}

#[tokio::test]
async fn freezing_copies_nothing_and_the_last_clone_gives_it_back() {
    let rig = Rig::start(builder(1)).await;
    let mut buffer = rig.pool.acquire().await.unwrap();
    buffer.extend_from_slice(b"hello world").unwrap();
    let address = buffer.as_ptr();
    let whole = buffer.freeze();
    let word = whole.slice(..5);
    assert_eq!(whole.as_ptr(), address);

    drop(whole);
    rig.pool.try_acquire().unwrap_err();
    assert_eq!(
        (&word[..], rig.metric("outstanding").await),
        (&b"hello"[..], 1)
    );
    std::thread::spawn(|| drop(word)).join().unwrap();
    assert_eq!(rig.pool.try_acquire().unwrap().as_ptr(), address);
}

#[tokio::test]
async fn no_way_of_writing_grows_it() {
    let rig = Rig::start(builder(64)).await;
    let mut buffer = rig.pool.acquire().await.unwrap();
    let address = buffer.as_ptr();
    buffer.extend_from_slice(b"kept").unwrap();
    assert_eq!(
        buffer.extend_from_slice(&[0; KIB]).unwrap_err().needed,
        KIB + 4
    );
    buffer.resize(usize::MAX, 0).unwrap_err();
    assert_eq!(&*buffer, b"kept");

    assert_eq!(
        buffer.write_all(&[1; KIB]).unwrap_err().kind(),
        ErrorKind::WriteZero
    );
    assert_eq!(buffer.spare().chunk_mut().len(), 0);
    buffer.clear();
    let mut source = &[2; 3 * KIB][..];
    while source.read_buf(&mut buffer.spare()).await.unwrap() > 0 {}
    assert_eq!((&*buffer, buffer.as_ptr()), (&[2; KIB][..], address));
}

#[tokio::test]
async fn capacities_round_up_to_a_class_but_never_past_a_limit() {
    let rig = Rig::start(builder(700).max_capacity(600_000)).await;
    let capacity = |asked| rig.pool.try_acquire_capacity(asked).unwrap().capacity();
    assert_eq!(
        [0, 256, 257, 5000, 590_000].map(capacity),
        [256, 256, 512, 8192, 600_000]
    );

    let rig = Rig::start(builder(700)).await;
    assert_eq!(
        rig.pool.try_acquire_capacity(600 * KIB).unwrap().capacity(),
        700 * KIB
    );
}
