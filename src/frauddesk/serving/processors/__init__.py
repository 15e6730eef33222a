"""Takes Stripe's and Adyen's webhooks, and joins their events to transactions."""
