// Panics that are caught, and panics that end threads, with destructors on the way.
use std::hint::black_box;
use std::panic;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

static RELEASE: AtomicUsize = AtomicUsize::new(0);
static PANICKER: AtomicUsize = AtomicUsize::new(0);
static GUARDED: AtomicUsize = AtomicUsize::new(0);
static AFTERWARDS: AtomicUsize = AtomicUsize::new(0);

struct Guard;

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        release();
    }
}

#[inline(never)]
fn release() {
    RELEASE.fetch_add(1, Relaxed);
}

#[inline(never)]
fn panicker(n: usize) -> usize {
    PANICKER.fetch_add(1, Relaxed);
    if n % 3 == 0 {
        panic!("{n} is a multiple of three");
    }
    n
}

#[inline(never)]
fn guarded(n: usize) -> usize {
    GUARDED.fetch_add(1, Relaxed);
    let _guard = Guard;
    panicker(black_box(n))
}

#[inline(never)]
fn afterwards() {
    AFTERWARDS.fetch_add(1, Relaxed);
}

#[inline(never)]
fn catcher() -> usize {
    let mut sum = 0;
    for n in 0..300 {
        sum += panic::catch_unwind(|| guarded(n)).unwrap_or(1);
        afterwards();
    }
    sum
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let workers: Vec<_> = (0..8).map(|n| thread::spawn(move || catcher() + guarded(n))).collect();
    for worker in workers {
        println!("{:?}", worker.join().ok());
    }
    println!("calls rust_panic::release {}", RELEASE.load(Relaxed));
    println!("calls rust_panic::panicker {}", PANICKER.load(Relaxed));
    println!("calls rust_panic::guarded {}", GUARDED.load(Relaxed));
    println!("calls rust_panic::afterwards {}", AFTERWARDS.load(Relaxed));
}
