// Reads a made-up timetable, finds the quickest routes through it, and reports on them.
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fmt::Write;

struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit as u64) as usize
    }
}

trait Fare {
    fn price(&self, minutes: u32) -> u32;
}

struct Flat(u32);
struct Stepped(Vec<u32>);

impl Fare for Flat {
    fn price(&self, minutes: u32) -> u32 {
        self.0 + minutes / 30
    }
}

impl Fare for Stepped {
    fn price(&self, minutes: u32) -> u32 {
        self.0.iter().filter(|step| **step < minutes).count() as u32 * 3
    }
}

struct Leg {
    to: usize,
    minutes: u32,
    operator: usize,
}

#[derive(Default)]
struct Network {
    numbers: HashMap<String, usize>,
    names: Vec<String>,
    legs: Vec<Vec<Leg>>,
}

impl Network {
    fn station(&mut self, name: &str) -> usize {
        if let Some(number) = self.numbers.get(name) {
            return *number;
        }
        self.numbers.insert(name.to_string(), self.names.len());
        self.names.push(name.to_string());
        self.legs.push(Vec::new());
        self.names.len() - 1
    }

    fn read(text: &str) -> Network {
        let mut network = Network::default();
        for line in text.lines() {
            let fields: Vec<&str> = line.split(';').map(str::trim).collect();
            let from = network.station(fields[0]);
            let to = network.station(fields[1]);
            let minutes = fields[2].parse().unwrap();
            network.legs[from].push(Leg { to, minutes, operator: minutes as usize % 2 });
        }
        network
    }

    fn quickest(&self, start: usize, fares: &[Box<dyn Fare>]) -> Vec<u32> {
        let mut best = vec![u32::MAX; self.legs.len()];
        let mut queue = BinaryHeap::from([Reverse((0, start))]);
        while let Some(Reverse((cost, station))) = queue.pop() {
            if cost > best[station] {
                continue;
            }
            for leg in &self.legs[station] {
                let total = cost + leg.minutes + fares[leg.operator].price(leg.minutes);
                if total < best[leg.to] {
                    best[leg.to] = total;
                    queue.push(Reverse((total, leg.to)));
                }
            }
        }
        best
    }
}

fn timetable(random: &mut Random, stations: usize) -> String {
    let mut text = String::new();
    for _ in 0..stations * 6 {
        let (from, to) = (random.below(stations), random.below(stations));
        writeln!(text, "Stop {}; Stop {}; {}", from, to, 1 + random.below(90)).unwrap();
    }
    text
}

fn distance(one: &[u8], other: &[u8]) -> usize {
    match (one.split_first(), other.split_first()) {
        (Some((a, rest)), Some((b, others))) if a == b => distance(rest, others),
        (Some((_, rest)), Some((_, others))) => {
            1 + distance(rest, others).min(distance(one, others)).min(distance(rest, other))
        }
        _ => one.len() + other.len(),
    }
}

fn main() {
    let scale: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let fares: Vec<Box<dyn Fare>> = vec![Box::new(Flat(2)), Box::new(Stepped((0..90).step_by(7).collect()))];
    let mut random = Random(88172645463325252);
    println!("{} rounds", scale);
    for round in 0..scale {
        let network = Network::read(&timetable(&mut random, 2500));
        let mut reached = 0;
        for start in 0..8 {
            reached += network.quickest(start, &fares).iter().filter(|cost| **cost < 200).count();
        }
        let alike = network.names.iter().filter(|name| distance(name.as_bytes(), b"Stop 1234") < 2).count();
        println!("{} {} {}", round, reached, alike);
    }
}
