"""What the methods with centres share: their options, seeding, and Lloyd's loop."""
