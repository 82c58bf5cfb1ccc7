"""Which of one collector's threads another collector's is."""

from instrumenter.store.ledger import Ledger, Life

MS = 1_000_000


def test_a_thread_that_is_known_to_be_gone_is_no_partner_for_the_next_with_its_id():
    """The sampler may find the new thread before that has run its first probe."""
    ledger = Ledger(None)
    brief = ledger.thread_id("probes", Life(1, 2, 0))
    ledger.note_end(brief, 10 * MS)
    lasting = ledger.thread_id("sampler", Life(1, 2, 50 * MS))
    assert lasting != brief
    assert ledger.thread_id("probes", Life(1, 2, 60 * MS)) == lasting


def test_a_thread_that_is_found_late_is_the_latest_with_its_id():
    """The sampler was held up, so its last look was before either thread began."""
    ledger = Ledger(None)
    ledger.thread_id("probes", Life(1, 2, 10 * MS))
    lasting = ledger.thread_id("probes", Life(1, 2, 60 * MS))
    assert ledger.thread_id("sampler", Life(1, 2, 140 * MS, unseen_ns=140 * MS)) == lasting


def test_a_thread_may_have_been_probed_before_it_was_found():
    ledger = Ledger(None)
    probed = ledger.thread_id("probes", Life(1, 2, 10 * MS, 20 * MS))
    assert ledger.thread_id("sampler", Life(1, 2, 50 * MS, unseen_ns=50 * MS)) == probed
