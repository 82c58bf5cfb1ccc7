// Waits for each of the standard library's locks, and for a message.
use std::sync::{mpsc, Mutex, Once, RwLock};
use std::thread::{sleep, spawn};
use std::time::Duration;

static PLAIN: Mutex<u32> = Mutex::new(0);
static SHARED: RwLock<u32> = RwLock::new(0);
static SETUP: Once = Once::new();

#[inline(never)] fn locks() { *PLAIN.lock().unwrap() += 1; }
#[inline(never)] fn reads() { assert!(*SHARED.read().unwrap() < 9); }
#[inline(never)] fn writes() { *SHARED.write().unwrap() += 1; }
#[inline(never)] fn initialises() { SETUP.call_once(|| ()); assert!(SETUP.is_completed()); }
#[inline(never)] fn receives(news: mpsc::Receiver<()>) { news.recv().unwrap(); }

fn linger_while(waiter: fn()) {
    spawn(waiter);
    sleep(Duration::from_millis(200));
}

fn main() {
    { let _held = PLAIN.lock(); linger_while(locks); }
    { let _held = SHARED.write(); linger_while(reads); }
    { let _held = SHARED.read(); linger_while(writes); }
    SETUP.call_once(|| linger_while(initialises));
    let (sender, news) = mpsc::channel();
    spawn(move || { sleep(Duration::from_millis(200)); sender.send(()) });
    receives(news);
}
