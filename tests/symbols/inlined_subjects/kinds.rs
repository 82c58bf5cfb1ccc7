use std::hint::black_box;

trait Shape {
    fn area(&self) -> u64;
    fn twice(&self) -> u64 { black_box(2) * self.area() }
}

struct Square(u64);

impl Square {
    fn side(&self) -> u64 { black_box(self.0) }
}

impl Shape for Square {
    fn area(&self) -> u64 { black_box(self.side() * self.0) }
}

fn first<T: Copy>(pair: (T, T)) -> T { black_box(pair.0) }

#[inline(never)]
fn repeat(count: u64, work: impl Fn(u64) -> u64) -> u64 { (0..count).map(work).sum() }

fn main() {
    let count = black_box(3);
    let (one, other) = (|n: u64| black_box(n + 1), |n: u64| black_box(n * 3));
    let total = repeat(count, |n| Square(n).twice());
    black_box((one(total), other(total), first((1u8, 2)), first((total, 2))));
}
