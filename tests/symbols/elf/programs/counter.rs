struct Counter(u64);

impl Counter {
    #[inline(never)]
    fn bump(&mut self) {
        self.0 = std::hint::black_box(self.0 + 1);
    }
}

fn main() {
    let mut counter = Counter(0);
    counter.bump();
    println!("{}", counter.0);
}
