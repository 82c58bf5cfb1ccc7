static volatile int odd_numbers;

int never_called(int n) { return odd_numbers * n + 12345; }

__attribute__((noinline)) int triple_there(int n) { return n * 3 + 1; }

__attribute__((noinline)) int other_work(int n)
{
    if (n % 2)
        odd_numbers += 1; /* the odd line */
    return odd_numbers;
}
